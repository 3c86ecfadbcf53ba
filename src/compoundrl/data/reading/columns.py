"""Which column is which, and how a table lays out its assets: one alone, a group of columns each, or a column each.

The user's word comes first, and then the name. But a ticker may be any word. So a name only claims a role, and a column
that behaves like the other assets is one of them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise, permutations
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import Values, counted
from compoundrl.data.reading.currencies import currency_of
from compoundrl.data.reading.numbers import Numbers, is_empty, is_numeric
from compoundrl.data.reading.options import Request
from compoundrl.data.reading.sheet import Sheet, garbled, listed, mostly
from compoundrl.data.reading.times import Timeline, is_dated
from compoundrl.data.reading.vocabulary import (
    EVENTS,
    KNOWN,
    PATTERNS,
    PRICES,
    VENDOR,
    WORDS,
    field_likeness,
    folded,
    key,
    money_role,
    role_of,
)

Chosen: TypeAlias = Mapping[str, int | None]
NUMERIC = (*PRICES, "volume", "spread")
STATED = tuple(dict.fromkeys((*VENDOR, *EVENTS, "currency")))
CHOICES = ("time", "clock", "symbol", *(role for role in NUMERIC if role == "adj_close" or "_" not in role), *STATED)
Groups: TypeAlias = dict[str, NDArray[np.intp]]
FIGURES = (*NUMERIC, *VENDOR, *EVENTS, "derived", "returns")
"""The roles of columns that say something about an asset."""
POLLED = 30
"""How many columns are compared with a supposed close."""
ROWS, FEW = 2000, 25
"""The rows that are looked at, and the fewest that show how a column moves."""


@dataclass(frozen=True)
class Asset:
    """The columns of one asset, or of all the assets of a file with a symbol column."""

    symbol: str
    """Empty if the header names none."""
    fields: dict[str, int]
    own: dict[str, int] = field(default_factory=dict)
    """The other columns, by the name that a study knows them by."""


def chosen_columns(sheet: Sheet, assignments: Sequence[str]) -> dict[str, int | None]:
    """The columns that `--columns` names, by role. None stands for a role that no column has."""
    names = [column.name for column in sheet.columns]
    chosen: dict[str, int | None] = {}
    for assignment in assignments:
        role, equals, name = (part.strip() for part in assignment.partition("="))
        role = re.sub(r"[- ]", "_", role.lower())
        require(
            equals and role in CHOICES,
            f"--columns has {assignment!r}. Give ROLE=NAME, where the role is one of: {', '.join(CHOICES)}.",
        )
        found = [index for index, each in enumerate(names) if each == name]
        found += [index for index, each in enumerate(names) if each.casefold() == name.casefold()]
        found += [int(name) - 1] if name.isdecimal() and 1 <= int(name[:9]) <= len(names) else []
        require(
            found or name.lower() == "none",
            f"--columns names {name!r}, which is no column of {sheet.source}. Give none, a number from 1 to "
            f"{len(names)}, or one of: {listed([name for name in names if name])}.",
        )
        chosen[role] = found[0] if found else None
    return chosen


def is_wanted(name: str, features: Sequence[str]) -> bool:
    """Whether `name` is one of the `features`, in any letter case."""
    return name.casefold() in (feature.strip().casefold() for feature in features)


def named_asset(sheet: Sheet, symbol: str, names: Mapping[int, str], chosen: Chosen) -> Asset:
    """One asset's columns by their `names`."""
    keys = {key(name) for name in names.values()}
    fitting = (each for each in KNOWN["letters"] if each.keys() - {"v"} <= keys)
    letters: dict[str, str] = next((each for each in fitting if len(names) <= (24 if "cpi" in each else 12)), {})
    ranked: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for index, name in names.items():
        role, rank = (letters[key(name)], -1) if key(name) in letters else _role(name)
        if role in NUMERIC and index not in chosen.values():
            ranked[role].append((rank, index))
    fields = {role: _best(sheet, role, sorted(found), names) for role, found in ranked.items() if role not in chosen}
    fields |= {role: index for role, index in chosen.items() if role in NUMERIC and index is not None}
    if chosen.get("close") is not None and "adj_close" not in chosen:
        fields.pop("adj_close", None)
    elif not chosen.keys() & {"close", "adj_close"}:
        fields = _with_unadjusted(fields, names)
    unused = {index for role, found in ranked.items() if chosen.get(role, 0) is None for _, index in found}
    own: dict[str, int] = {}
    for index, name in names.items():
        if name and index not in fields.values() and index not in unused:
            own.setdefault(name, index)
    vendor = {_role(name)[0]: own[name] for name in sorted(own, key=role_of, reverse=True)}
    if len(currencies := currency_columns(sheet, own.values())) == 1:
        vendor["currency"] = currencies[0]
    stated = {role: at for role, at in vendor.items() if at not in chosen.values()} | dict(chosen)
    fields |= {role: at for role in STATED if (at := stated.get(role)) is not None}
    if "open" not in fields:  # Trades have ids, and call their size an amount.
        for role in ("trade", "volume"):
            places = [at for at, each in enumerate(sheet.columns[:30]) if key(each.name) in WORDS[role]]
            fields |= {role: places[0]} if places and role not in (*fields, *chosen) else {}
    return Asset(symbol, fields, own)


def currency_columns(sheet: Sheet, among: Collection[int]) -> list[int]:
    """The columns that are named for currencies, or else that hold only their codes. FR and p are other codes too."""
    texts = {index: set(sheet.columns[index].sample) for index in sorted(among) if sheet.columns[index].is_text}
    coded = [i for i, cells in texts.items() if cells and all(currency_of(c) and len(c) == 3 for c in cells)]
    return [index for index in sheet.named("currency") if index in among] or coded


def _with_unadjusted(fields: dict[str, int], names: Mapping[int, str]) -> dict[str, int]:
    """Beside a close that is named as unadjusted, the bars that are named plainly are the adjusted ones."""
    plain = next((index for index, name in names.items() if key(name) in WORDS["unadjusted"]), None)
    if plain is None or len(fields.keys() & {"close", "adj_close"}) != 1:
        return fields
    renamed = {f"adj_{role}" if f"adj_{role}" in PRICES else role: index for role, index in fields.items()}
    return (renamed if "close" in fields else fields) | {"close": plain}


def _role(name: str) -> tuple[str, int]:
    if name == "spread":  # As `Prices.to_frame` writes it. A vendor's Spread is in points of unknown size.
        return "spread", 0
    if key(name).startswith("volume") and not role_of(name)[0] and len(key(name)) <= 10:
        return "volume", 10**6  # Volume BTC
    return role_of(name)


def _best(sheet: Sheet, role: str, found: list[tuple[int, int]], names: Mapping[int, str]) -> int:
    """The best-named column for `role`. Two different closes with equal claims are refused."""
    if role == "volume":
        active = (index for _, index in found if set(sheet.columns[index].sample) - {"0", "0.0"})
        return next(active, found[0][1])
    (rank, best), *others = found
    for other in (index for each, index in others if each == rank and role in ("close", "adj_close")):
        require(
            sheet.columns[best].cells.equals(sheet.columns[other].cells),
            f"{sheet.source}: columns {best + 1} ({names[best]!r}) and {other + 1} ({names[other]!r}) are "
            f"both closes. Choose with --columns {role}={best + 1}, or give --wide if each column is an "
            "asset.",
        )
    return best


def symbol_column(line: Timeline, chosen: Chosen) -> int | None:
    """The column that names each row's asset, if there is one."""
    if "symbol" in chosen:
        return chosen["symbol"]
    sheet = line.sheet
    columns = {i: each for i, each in enumerate(sheet.columns) if i not in (*line.columns, *chosen.values())}
    words = [i for i, each in columns.items() if not (is_numeric(each) or is_dated(each) or is_empty(each))]

    def is_code(index: int) -> bool:
        """Words, or whole numbers such as 600519 that stay for some rows or share their time with others."""
        if index in words or index not in columns:
            return index in words
        cells = columns[index].sample
        whole = all(cell.removesuffix(".0").isdecimal() or not cell[-1].isdigit() or cell[0] == "'" for cell in cells)
        stays = sum(one == other for one, other in pairwise(cells)) >= 0.8 * (len(cells) - 1)
        return bool(cells) and whole and len(sheet.columns) > 2 and (stays or not line.time.is_unique)

    named, permanent = (list(filter(is_code, sheet.named(role))) for role in ("symbol", "permanent_id"))
    if named and permanent:
        # Tickers change and are used again, so they serve only while each belongs to one security.
        pairs = pd.DataFrame({i: columns[i].text.to_pandas() for i in (named[0], permanent[0])}).drop_duplicates()
        return named[0] if all(pairs[i].is_unique and (pairs[i] != "").all() for i in pairs) else permanent[0]
    labels = [i for i in words if role_of(columns[i].name)[0] == "label" or key(columns[i].name) == "contract"]
    labels = labels if sheet.has_header else [i for i in words[:1] if i < 2]
    labels = [index for index in labels if len(columns[index].cells.unique()) > 1]
    if found := named + permanent + labels:
        return found[0]
    # Under another vendor's name, a column of symbols is one that tells apart the rows of each time.
    for index in (index for index, each in columns.items() if re.search(PATTERNS["identifier"], folded(each.name))):
        if is_code(index) and line.time.duplicated(False).mean() > 0.5:
            keys = pd.DataFrame({"time": line.time, "symbol": columns[index].text.to_numpy(False)})
            if 2 * keys.symbol.nunique() <= len(keys) and not keys.duplicated().any():
                return index
    return None


def ordinary_shares(line: Timeline, symbols: int) -> Timeline:
    """An exchange's table without the bonds, warrants and block trades that it lists under a company's symbol."""
    for column in line.sheet.named("series")[:1]:
        ranks = pd.Series(pd.Index(WORDS["ordinary"]).get_indexer(line.sheet.columns[column].text.to_pandas()))
        if ranks.any() and not ranks.all():
            keys = [line.sheet.columns[symbols].text.to_pandas(), line.time]
            keep = (ranks == ranks.where(ranks >= 0).groupby(keys).transform("min")).to_numpy()
            note = f"{counted(int((~keep).sum()), 'row')} of other series than ordinary shares left out."
            return line.kept(keep, *[note] * (not keep.all()))
    return line


def rows_by_symbol(line: Timeline, column: int) -> Groups:
    """The rows of each symbol in `column`."""
    coded = line.sheet.columns[column].text.dictionary_encode()
    names, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    if len([name for name in names if name]) <= 1:
        return {max(names): np.arange(len(codes))}
    if "" in names:
        row = int((codes == names.index("")).argmax())
        raise line.sheet.refusal(row, column, "names no symbol. Fill it in, or give --columns symbol=none.")
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    spellings: dict[str, Groups] = defaultdict(dict)
    for name, rows in zip(names, groups, strict=True):
        spellings[folded(name).rstrip(".")][name] = rows
    return {name: rows for alike in spellings.values() for name, rows in _merged(alike, line).items()}


def _merged(alike: Groups, line: Timeline) -> Groups:
    """aapl and AAPL as one symbol, in its commonest spelling, unless both have a row at one time."""
    rows = np.sort(np.concatenate(list(alike.values())))
    if len(alike) == 1 or line.time[rows].nunique() < sum(line.time[each].nunique() for each in alike.values()):
        return alike
    return {max(alike, key=lambda name: len(alike[name])): rows}


def _is_ticker(name: str) -> bool:
    """Whether a name is written as exchanges write their symbols."""
    return name.isupper() and len(name) <= 5


def _lead(fields: Mapping[str, int]) -> int | None:
    """The column that gives an asset its price, if one does."""
    return fields.get("close", fields.get("adj_close", fields.get("bid") if "ask" in fields else None))


class Arrangement:
    """The `free` columns of a table, which hold neither times nor symbols."""

    def __init__(self, numbers: Numbers, free: list[int], chosen: Chosen, options: Request) -> None:
        self.numbers, self.sheet, self.chosen, self.options = numbers, numbers.sheet, chosen, options
        columns = self.sheet.columns
        self.names = {i: columns[i].name for i in free if not is_empty(columns[i]) or i in chosen.values()}
        self.features = [index for index, name in self.names.items() if is_wanted(name, options.features)]
        self.numeric = [index for index in self.names if index in numbers.columns and index not in self.features]
        self.behaviour = cache(lambda index: Behaviour(numbers.lenient(index)))

    def assets(self, *, long: bool) -> list[Asset]:
        """The assets, or the one that stands for all in a `long` table, which has a column of symbols."""
        sheet, names, options = self.sheet, self.names, self.options
        if options.wide:
            return self._wide(self._closes())
        if any(sheet.columns[index].symbol for index in names):
            return self._grouped({index: (sheet.columns[index].symbol, name) for index, name in names.items()})
        asset = named_asset(sheet, "", names, self.chosen)
        settled = long or options.wide is False or bool(self.chosen.keys() & NUMERIC)
        if (lead := _lead(asset.fields)) is not None and settled:
            return [asset]
        studied = [index for index, name in names.items() if name in options.studied]
        if not long and len(studied) > 1 and lead in (None, *studied):
            return self._wide(self._closes(lead))
        if lead is None and not sheet.has_header:
            signed = sum(self.behaviour(index).kind == "signed" for index in self.numeric)
            are_returns = options.returns not in (None, "no") or signed > len(self.numeric) / 2
            return self._wide(self.numeric) if are_returns else [Asset("", _headerless(self.numbers, self.numeric))]
        if affixed := self._affixed(lead):
            return self._grouped(affixed)
        if lead is None and (lead := self._returns(long)) is not None:
            fields = {role: index for role, index in asset.fields.items() if role in EVENTS} | {"close": lead}
            asset = Asset("", fields, {name: index for name, index in asset.own.items() if index != lead})
        if lead is None:
            return self._without_close(asset)
        return [asset] if settled or not self._has_peers(lead, asset.fields) else self._wide(self._closes(lead))

    def _returns(self, long: bool) -> int | None:
        """The column of one asset's returns, unless it stands beside prices."""
        named = [i for role in ("total_return", "returns") for i in self.sheet.named(role) if i in self.numbers.columns]
        others = (i for i in self.numeric if role_of(self.names[i])[0] not in FIGURES)
        signed = (self.behaviour(i).kind == "signed" or key(self.names[i]).startswith("cum") for i in others)
        return named[0] if named and (long or self.options.returns or all(signed)) else None

    def _bears_out(self, fields: Mapping[str, int], lead: int) -> bool:
        """Whether the columns that are named for one asset behave as its bar, volume and events do."""
        close, prices = self.behaviour(lead), [index for role, index in fields.items() if role in PRICES]
        votes = 0
        for role, index in fields.items():
            if index != lead and index in self.numbers.columns:
                column = self.behaviour(index)
                if role in PRICES:
                    fits = any(column.is_tied_to(self.behaviour(other)) for other in prices if other != index)
                else:
                    fits = column.kind == ("size" if role == "volume" else "events") != close.kind
                votes += 2 if fits else -int(column.is_peer_of(close))
                if votes >= 4:
                    break
        return votes > 0

    def _has_peers(self, lead: int, fields: Mapping[str, int]) -> bool:
        """Whether a column that is named as a close is one asset among others. In doubt, the user is asked."""
        others = [index for index in self.numeric if index != lead]
        if not others or self._bears_out(fields, lead):
            return False
        close, name = self.behaviour(lead), self.names[lead]
        # Over a few rows, indices that begin alike stay as near as one asset's prices, so nearness has no say.
        others = others[:: len(others) // POLLED + 1]
        others = [index for index in others if not (close.is_short and self.behaviour(index).is_tied_to(close))]
        polled = {index: self.behaviour(index).is_peer_of(close) for index in others}
        # Over a year or less an oscillator looks like a price, so one that is named as such has no say.
        votes = [peer for i, peer in polled.items() if not (peer and re.search(PATTERNS["indicator"], self.names[i]))]
        peers = [self.names[index] for index in polled if polled[index]]
        # The names are a hint: tickers are written alike, and a column called close is seldom one.
        are_tickers = _is_ticker(name) and mostly(lambda peer: peer == peer.upper(), peers)
        is_plain, count, share = re.search("clos|return", key(name)), sum(votes), sum(votes) / max(len(votes), 1)
        if count < (1 if are_tickers and not is_plain else 2) or share < (0.5 if are_tickers else 2 / 3):
            return False
        if close.is_short and is_plain and not are_tickers:
            return False
        is_clear = share >= 0.8 and (count >= 10 or not (is_plain or close.is_short))
        require(
            share > 0.5 if are_tickers else is_clear,
            f"{self.sheet.source}: {self.sheet.title(lead)} may be the price of one asset, or a symbol like "
            f"{listed(peers, 3)}, which move like other assets. Give --no-wide for "
            "one asset and its features, or --wide if each column is an asset.",
        )
        return True

    def _closes(self, lead: int | None = None) -> list[int]:
        """The numeric columns, but for those that are named as a figure and do not behave like the rest."""
        roles = {index: role_of(self.names[index])[0] or money_role(self.names[index]) for index in self.numeric}
        plain = [index for index, role in roles.items() if role not in FIGURES or index == lead]
        if len(plain) == len(roles):
            return plain
        polled = [self.behaviour(index) for index in (plain or self.numeric)[:POLLED]]
        kind = Counter(each.kind for each in polled).most_common(1)[0][0]
        usual = next(each for each in polled if each.kind == kind)

        def is_asset(index: int) -> bool:
            name, column = self.names[index], self.behaviour(index)
            is_asked = name in self.options.studied or is_wanted(name, self.options.symbols)
            if is_asked or (self.options.wide and roles[index] in NUMERIC):
                return True
            if column is usual or _is_ticker(name) or lead is not None or (column.is_short and len(plain) > 1):
                return column.kind == kind
            if len(plain) < 2 or not column.step:
                return column.is_peer_of(usual)
            return column.kind == kind and not column.is_tied_to(usual)

        return [index for index in roles if index in plain or is_asset(index)]

    def _without_close(self, asset: Asset) -> list[Asset]:
        """The assets of a table that names no close: one with its volume and events, or a column each."""
        closes = self._closes()
        fields = {role: index for role, index in asset.fields.items() if index not in closes}
        if len(closes) == 1 and role_of(name := self.names[closes[0]])[0] in FIGURES:
            raise self._no_close()
        if len(closes) == 1 and fields and not fields.keys() & PRICES:
            own = {name: index for name, index in asset.own.items() if index not in closes}
            return [Asset(name, {"close": closes[0], **fields}, own)]
        if self.options.wide is False or fields.keys() & NUMERIC:
            raise self._no_close()
        if self.options.returns in (None, "no"):
            require(
                not mostly(lambda name: re.fullmatch(r"\d+\.[\d.]+", name), [self.names[index] for index in closes]),
                f"{self.sheet.source} has numbers for the names of its columns, as if its first row was taken for a "
                "header. Load it without a header, or give --wide if they are symbols.",
            )
            _check_not_bars(self.numbers, closes)
        return self._wide(closes)

    def _wide(self, closes: list[int]) -> list[Asset]:
        """Each of the `closes` as an asset. All of them see the other numeric columns."""
        if not closes:
            raise self._no_close()
        own = {self.names[index]: index for index in sorted({*self.features, *self.numeric} - {*closes})}
        first: dict[str, int] = {}
        for index in closes:
            name = self.names[index] or f"column{index + 1}"
            require(
                first.setdefault(name, index) == index,
                f"{self.sheet.source}: columns {first[name] + 1} and {index + 1} are both called {name!r}. Give each "
                f"asset its own name, or read one with --columns close={index + 1}.",
            )
        stated = currency_columns(self.sheet, self.names.keys() - set(closes))
        by_symbol = {word: index for index in stated for word in re.split(r"[ _.:|-]+", self.names[index])}
        assets = [Asset(name, {"close": index}, own) for name, index in first.items()]
        for asset in assets if stated else ():
            if asset.symbol in by_symbol or not by_symbol.keys() & first:
                asset.fields["currency"] = by_symbol.get(asset.symbol, stated[0])
        return assets

    def _no_close(self) -> InputError:
        names = listed([self.sheet.title(index) for index in range(len(self.sheet.columns))])
        events = " Dividends and splits belong in a column beside their prices." * any(map(self.sheet.named, EVENTS))
        return InputError(
            f"{self.sheet.source} has no column of closing prices among: {names}.{events} Name it with --columns "
            f"close=NAME, or give --wide if each column is an asset.{garbled(names)}"
        )

    def _grouped(self, labels: Mapping[int, tuple[str, str]]) -> list[Asset]:
        """The assets of columns that each have a symbol and a field. Those without a symbol belong to all."""
        groups: dict[str, dict[int, str]] = defaultdict(dict)
        for index, (symbol, name) in labels.items():
            groups[symbol][index] = name
        common = groups.pop("", {})
        common = {index: name for index, name in common.items() if len(groups) == 1 or role_of(name)[0] not in EVENTS}
        fields: dict[int | None, str] = {index: name for index, (_, name) in labels.items()}
        assets = []
        for symbol, names in groups.items():
            by_name = {name: index for index, name in (common | names).items() if name}
            alike = {role: by_name.get(fields.get(at, "")) for role, at in self.chosen.items()}
            assets.append(named_asset(self.sheet, symbol, names | common, alike))
        if priced := [asset for asset in assets if _lead(asset.fields) is not None]:
            return priced
        raise self._no_close()

    def _affixed(self, lead: int | None) -> dict[int, tuple[str, str]]:
        """Symbols and fields from names like AAPL_Close, Close AAPL or SPY.Adjusted, if they are so."""
        names = {index: name for index, name in self.names.items() if not name.isalnum()}
        ways = [{i: pair for i, name in names.items() if (pair := _split(name, step))} for step in (1, -1)]
        split = max(ways, key=lambda way: (len(way), field_likeness([field for _, field in way.values()])))
        closes = [index for index, (_, field) in split.items() if role_of(field)[0] in ("close", "adj_close", "bid")]
        is_whole = split.keys() >= set(self.numeric)
        if not closes:
            return {}
        if lead is not None:  # PX_Close is one asset's close, unless AAPL_Close stands beside it.
            holds = is_whole and any(self.behaviour(i).is_peer_of(self.behaviour(lead)) for i in closes[:POLLED])
        else:  # Among other factors, Low Price and Low Vol are no asset called Low.
            fields = {role_of(field)[0]: i for i, (symbol, field) in split.items() if symbol == split[closes[0]][0]}
            holds = is_whole or self._bears_out(fields, closes[0])
        return {index: split.get(index, ("", name)) for index, name in self.names.items()} if holds else {}


def _split(name: str, step: int) -> tuple[str, str] | None:
    """The symbol and the longest field in a name that has them in this order, or with a `step` of -1 in the other."""
    name = re.sub(r"^\('(.*)', '(.*)'\)$", r"\1 \2", name)
    for cut in list(re.finditer(r"[ _.:|-]+", name[:80]))[::step]:
        symbol, field = (name[: cut.start()], name[cut.end() :])[::step]
        is_symbol = key(symbol) and (symbol.isupper() or key(symbol) not in WORDS["not_symbols"])
        if is_symbol and role_of(field)[0] in (*NUMERIC, *EVENTS, "currency"):
            return symbol, field
    return None


def _roughness(values: Values) -> float:
    """The mean change over the mean deviation: 1.4 for noise, and about 2.7 / √n for a random walk."""
    spread = np.abs(values - np.median(values)).mean() if len(values) > 1 else 0
    return float(np.abs(np.diff(values)).mean() / spread) if spread else 0.0


def _correlation(first: Values, second: Values) -> float:
    first, second = first - first.mean(), second - second.mean()
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) or 1))


def _momentum(path: Values) -> float:
    """The autocorrelation of changes: near 1 for an average, 0 for a price and −0.5 for noise."""
    return _correlation(np.diff(path[1:]), np.diff(path[:-1]))


def returns_kind(values: Values) -> str:
    """Net or gross for returns, which are noise round 0 or 1, where a price stays near the one before."""
    if len(values) >= 5 and (values < 0).sum() >= max(2, 0.05 * len(values)) and _roughness(values) > 0.6:
        return "net"
    is_gross = len(values) >= 30 and 0.1 < np.mean(values < 1) < 0.9 and _roughness(values) > 1.1
    return "gross" if is_gross and abs(np.median(values) - 1) < 0.1 else ""


class Behaviour:
    """How the latest numbers of one column behave."""

    @np.errstate(all="ignore")
    def __init__(self, values: Values) -> None:
        values = values[-ROWS:] if np.isfinite(values[-ROWS:]).sum() >= FEW else values
        filled = np.isfinite(values) & (values != 0) & (values > -99)
        known = values[filled]
        self.is_short = len(known) < FEW
        self.returns = returns_kind(known)
        self.kind = self._kind(known, np.flatnonzero(filled & (values != 1)), len(values))
        """Events, signed, size or level."""
        self.path = np.full(len(values), np.nan)
        """The logarithm of a price that moves as the column says."""
        self.path[filled] = (known - (self.returns == "gross")).cumsum() if self.returns else np.log(np.abs(known))
        self.step = float(np.abs(np.diff(self.path[filled])).mean()) if len(known) > 1 else 0.0

    def _kind(self, known: Values, events: NDArray[np.intp], rows: int) -> str:
        if not len(events) or (len(events) < 0.3 * (np.ptp(events) + 1 if len(events) > 1 else rows + 1)):
            return "events"
        if np.mean(known < 0) > 0.05:
            return "signed"
        if self.is_short:
            return "level" if (known % 1).any() or _steps(known) < 0.05 else "size"
        logs = np.log(np.abs(known[-100:]))
        return "size" if _steps(known[-100:]) > 0.1 and _roughness(logs) > 0.5 and _momentum(logs) < -0.2 else "level"

    def _beside(self, other: "Behaviour") -> tuple[Values, Values]:
        """Both paths, on the rows that both have."""
        rows = min(len(self.path), len(other.path))
        known = np.isfinite(self.path[-rows:] + other.path[-rows:])
        return self.path[-rows:][known], other.path[-rows:][known]

    def is_tied_to(self, other: "Behaviour") -> bool:
        """Whether both are prices of one asset. Their gap is then steady or noise, where two assets drift apart."""
        mine, theirs = self._beside(other)
        gap, moved = mine - theirs, np.diff(theirs) != 0
        if len(gap) < FEW or not moved.any():
            near = 0.05 if len(gap) < 5 else max(1.5 * other.step, 0.005)
            return len(gap) > 0 and self.kind == other.kind and np.abs(gap).mean() < near
        size = np.abs(gap).mean()
        if size < 0.002 or np.median(np.abs(np.diff(gap)[moved])) < 0.1 * other.step:
            return True
        gap = gap[np.r_[True, moved]]  # A filled weekend would make noise look smooth
        # Under 50 rows a random walk may be as rough as noise, so the gap must also be narrow.
        return _roughness(gap) > 1 if len(gap) >= 50 else _roughness(gap) > 0.8 and size < 2.5 * other.step

    def is_peer_of(self, other: "Behaviour") -> bool:
        """Whether this is another asset like `other`, and no average, oscillator or copy."""
        if self.kind != other.kind or self.is_tied_to(other):
            return False
        if self.is_short or other.is_short:
            return self.step > 0 or int(np.isfinite(self.path).sum()) < 5
        if self.returns or other.returns or self.kind == "signed":
            return self.returns == other.returns != "" and 0.1 < self.step / other.step < 10
        path, (mine, theirs) = self.path[np.isfinite(self.path)], self._beside(other)
        moves = int(np.count_nonzero(np.diff(path)))
        wanders = moves > 0.2 * len(path) and _momentum(path) < 0.6 and _roughness(path) < min(1.2, 8 / moves**0.5)
        if not wanders or len(mine) < FEW or not np.ptp(theirs):
            return wanders
        # What is computed from a price differs from it smoothly, or moves with it on another scale.
        is_scaled = not 0.4 < self.step / other.step < 2.5 and _correlation(np.diff(mine), np.diff(theirs)) > 0.9
        return not is_scaled and _momentum(mine - theirs) < 0.6


def _headerless(numbers: Numbers, columns: list[int]) -> dict[str, int]:
    """The roles of the numeric `columns` of a file without a header."""
    values = [numbers.parse(column)[0][:ROWS] for column in columns[:6]]
    for layout in map(str.split, KNOWN["headerless"]):
        spare = len(columns) - len(layout)
        if (spare == 0 or (spare > 0 and {"open", "bid", "cost"} & set(layout))) and _fits(
            dict(zip(layout, values, strict=False)), len(columns)
        ):
            roles = ({"size": "volume"}.get(role, role) for role in layout)
            return {role: at for role, at in zip(roles, columns, strict=False) if role not in ("average", "cost")}
    raise InputError(
        f"{numbers.sheet.source} has no header, and its {len(columns)} numeric columns fit no known layout. "
        "Number them with --columns, as time=1,open=2,close=5, or give --wide if each column is an asset."
    )


def _usually(holds: NDArray[np.bool_], known: Values) -> bool:
    return bool(holds.sum() >= 0.9 * np.isfinite(known).sum())


def _steps(values: Values) -> float:
    """The usual size of a change, in logarithms."""
    steps = np.abs(np.diff(np.log(values[(values > 0) & np.isfinite(values)])))
    return float(np.median(steps)) if len(steps) else np.inf


@np.errstate(all="ignore")
def _fits(named: Mapping[str, Values], width: int) -> bool:
    if "bid" in named:
        spread = named["ask"] / named["bid"] - 1
        return width <= 4 and _usually(np.abs(spread) < 0.02, spread) and float(np.mean(spread >= 0)) > 0.7
    if "cost" in named:
        return _usually(np.isclose(named["close"] * named["size"], named["cost"], 1e-3), named["cost"])
    if "size" in named:
        return bool((named["close"] % 1 > 0).any()) and _steps(named["size"]) > max(0.1, 5 * _steps(named["close"]))
    if "open" not in named:
        return True
    low, high, close = named["low"], named["high"], named["close"]
    if "adj_close" in named and (width != 6 or _steps(named["adj_close"] / close) > min(2e-3, 0.2 * _steps(close))):
        return False
    inner = [named[role] for role in ("open", "close", "average") if role in named]
    within = all(_usually((low <= values) & (values <= high), values) for values in inner)
    return within and _usually(high < 2 * low, low) and _cross(named["open"], close)


def _cross(first: NDArray, second: NDArray) -> bool:
    """Whether two series change places, as an open and a close do."""
    signs = np.sign(first - second)
    return {-1, 1} <= set(signs) or np.sum(np.abs(signs) == 1) < 30


@np.errstate(all="ignore")
def _check_not_bars(numbers: Numbers, columns: list[int]) -> None:
    """Refuse to take for several assets what are one asset's prices and volume under unknown names."""
    sheet = numbers.sheet
    if not 2 <= len(columns) <= 20 or len(sheet) < 8:
        return
    values = {sheet.title(column): numbers.parse(column)[0][:200] for column in columns}
    if any((each < 0).any() for each in values.values()):
        return  # returns
    hint = garbled("".join(values))
    likeness = {pair: _of_one_bar(values[pair[0]], values[pair[1]]) for pair in permutations(values, 2)}
    alike = [name for name in values if any(likeness[pair] for pair in likeness if name in pair)]
    calmest = min(map(_steps, values.values()))
    counts = [name for name, each in values.items() if np.nanmax(each, initial=0) > 1000 and not np.nansum(each % 1)]
    # Over a few rows, or among many assets, some keep together by chance.
    least = 2 if len(sheet) >= 100 or hint else max(len(likeness) / 3, 5 * (len(sheet) < 30))
    if sum(likeness.values()) >= least and 4 * len(alike) > len(values):
        fault = f"{', '.join(alike)} behave like one's prices"
    elif volumes := [name for name in counts if np.inf > _steps(values[name]) > 0.1 > 5 * calmest > 0]:
        fault = f"{volumes[0]} behaves like a volume"
    else:
        return
    raise InputError(
        f"{sheet.source} has no known names, and its columns seem not to be several assets: {fault}. Name them with "
        f"--columns, as open=2,close=5,volume=6, or give --wide if each is an asset.{hint}"
    )


def _of_one_bar(first: NDArray, second: NDArray) -> int:
    """1 if `first` keeps just above `second` as a high does, or opens where it closed; 2 if their gap is noise too."""
    gap, overnight, moves = np.log([first[1:] / second[1:], first[1:] / second[:-1], second[1:] / second[:-1]])
    known = np.isfinite(gap + overnight)
    size, change, opening, step = (
        np.abs(each).sum() for each in (gap[known], np.diff(gap[known]), overnight[known], moves[known])
    )
    is_near = known.sum() > np.clip(len(known) / 2, 5, 20) and 0 < size < 3 * step
    is_close = is_near and (np.mean(gap < 0) <= 0.01 or opening < 0.8 * size)
    return int(is_close) * (1 + int(change > 0.5 * size))
