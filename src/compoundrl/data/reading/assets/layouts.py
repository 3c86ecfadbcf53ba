"""How a table lays out its assets: one alone, a group of columns each, or a column each."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from compoundrl.core.errors import InputError, require
from compoundrl.data.reading.assets.roles import NUMERIC, Asset, Chosen, is_wanted, named_asset
from compoundrl.data.reading.assets.shapes import check_not_bars, fit_layout
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.tables.cells import mostly
from compoundrl.data.reading.tables.numbers import Numbers, is_empty, is_numeric
from compoundrl.data.reading.tables.sheet import Sheet, garbled, listed
from compoundrl.data.reading.vocabulary import WORDS, key, role_of


def find_assets(
    numbers: Numbers, free: list[int], chosen: Chosen, features: Sequence[str], options: ReadOptions, *, long: bool
) -> list[Asset]:
    """The assets among the `free` columns, which hold neither times nor, in a `long` table, its symbols."""
    sheet, wide = numbers.sheet, options.wide
    free = [index for index in free if not is_empty(sheet.columns[index]) or index in chosen.values()]
    if wide:
        return _wide(numbers, free, features, checked=False)
    if any(sheet.columns[index].symbol for index in free):
        return _grouped(
            sheet, {index: (sheet.columns[index].symbol, sheet.columns[index].name) for index in free}, chosen
        )
    asset = named_asset(sheet, "", {index: sheet.columns[index].name for index in free}, chosen)
    others = [index for name, index in asset.own.items() if index in numbers.columns and not _is_own(name, features)]
    named = {role: index for role, index in asset.fields.items() if role in NUMERIC}
    tickers = all(key(sheet.columns[index].name) in WORDS["tickers"] for index in named.values())
    if len(named) > 1 and not (long or chosen or "open" in named) and _are_signed(numbers, named.values()):
        return _wide(numbers, free, features, checked=False)  # the returns of portfolios called Low, Mid and High
    if _is_priced(asset.fields):
        require(
            wide is False or chosen.keys() & NUMERIC or not tickers or len(others) < 4,
            f"{sheet.source}: {listed([sheet.title(index) for index in named.values()])} may be the "
            "price of one asset, or a symbol like the other columns. Give --no-wide for one asset, or "
            "--wide.",
        )
        return [asset]
    if not sheet.has_header:
        numeric = [index for index in free if index in numbers.columns]
        if options.returns not in (None, "no") or sum(_are_signed(numbers, [at]) for at in numeric) > len(numeric) / 2:
            return _wide(numbers, free, features, checked=False)
        return [Asset("", fit_layout(numbers, numeric))]
    returns = [i for role in ("total_return", "returns") for i in sheet.named(role) if i in numbers.columns]
    not_cumulated = [index for index in others if not key(sheet.columns[index].name).startswith("cum")]
    if returns and (long or options.returns or _are_signed(numbers, not_cumulated)):
        return [Asset("", {"close": returns[0]}, {name: i for name, i in asset.own.items() if i != returns[0]})]
    if affixed := _affixed(numbers, free):
        return _grouped(sheet, affixed, chosen)
    if len(others) == 1 and named.keys() == {"volume"}:
        own = {name: index for name, index in asset.own.items() if index != others[0]}
        return [Asset(sheet.columns[others[0]].name, {"close": others[0], **asset.fields}, own)]
    if wide is False or not others or not tickers or len(named) > max(1, len(others) // 4):
        raise _no_close(sheet)
    return _wide(numbers, free, features, checked=options.returns in (None, "no"))


def _are_signed(numbers: Numbers, columns: Iterable[int]) -> bool:
    """Whether all of the columns often go below zero, as no prices do."""
    return all(np.mean(numbers.lenient(index)[-500:] < 0) > 0.1 for index in columns)


def _is_own(name: str, features: Sequence[str]) -> bool:
    """Whether a column is a feature or a figure such as a change, and so is no asset."""
    return is_wanted(name, features) or role_of(name)[0] in ("derived", "returns", "total_return", "dividend", "split")


def _no_close(sheet: Sheet) -> InputError:
    names = listed([sheet.title(index) for index in range(len(sheet.columns))])
    return InputError(
        f"{sheet.source} has no column of closing prices among: {names}. Name it with --columns close=NAME, "
        f"or give --wide if each column is an asset.{garbled(names)}"
    )


def _is_priced(fields: Mapping[str, int]) -> bool:
    return "close" in fields or "adj_close" in fields or {"bid", "ask"} <= fields.keys()


def _grouped(sheet: Sheet, labels: Mapping[int, tuple[str, str]], chosen: Chosen) -> list[Asset]:
    """The assets of columns that each have a symbol and a field. Those without a symbol belong to all."""
    groups: dict[str, dict[int, str]] = defaultdict(dict)
    for index, (symbol, name) in labels.items():
        groups[symbol][index] = name
    common = groups.pop("", {})
    assets = []
    for symbol, names in groups.items():
        by_name = {name: index for index, name in names.items()}
        alike = {
            role: None if index is None else by_name.get(sheet.columns[index].name) for role, index in chosen.items()
        }
        assets.append(named_asset(sheet, symbol, names | common, alike))
    if not any(_is_priced(asset.fields) for asset in assets):
        raise _no_close(sheet)
    return [asset for asset in assets if _is_priced(asset.fields)]


def _affixed(numbers: Numbers, free: list[int]) -> dict[int, tuple[str, str]]:
    """Symbols and fields from names like AAPL_Close, Close AAPL or SPY.Adjusted, if they are so."""
    names = {index: numbers.sheet.columns[index].name for index in free if index in numbers.columns}
    split = {index: pair for index, name in names.items() if (pair := _split(name))}
    closes = {symbol for symbol, name in split.values() if role_of(name)[0] in ("close", "adj_close", "bid")}
    if not closes or (len(split) < len(names) and len(split) < 2 * len(closes)):
        return {}
    return {index: split.get(index, ("", name)) for index, name in names.items()}


def _split(name: str) -> tuple[str, str] | None:
    name = re.sub(r"^\('(.*)', '(.*)'\)$", r"\1 \2", name)
    cuts = [(name[: cut.start()], name[cut.end() :]) for cut in re.finditer(r"[ _.:|-]+", name[:80])]
    pairs = [pair for left, right in cuts for pair in ((left, right), (right, left))]
    pairs = [(symbol, word) for symbol, word in pairs if role_of(word)[0] in NUMERIC and key(symbol)]
    pairs = [(symbol, word) for symbol, word in pairs if key(symbol) not in WORDS["not_symbols"]]
    return max(pairs, key=lambda pair: (key(pair[1]) not in WORDS["tickers"], len(pair[1])), default=None)


def _wide(numbers: Numbers, free: list[int], features: Sequence[str], *, checked: bool) -> list[Asset]:
    """Each numeric column as an asset, but for the `features`, which all assets see."""
    sheet = numbers.sheet
    names = {index: sheet.columns[index].name or f"column{index + 1}" for index in free}
    own = {name: index for index, name in names.items() if _is_own(name, features)}
    closes = [index for index in free if index not in own.values() and is_numeric(sheet.columns[index])]
    if not closes:
        raise _no_close(sheet)
    if checked:
        require(
            not mostly(lambda name: re.fullmatch(r"\d+\.[\d.]+", name), [names[index] for index in closes]),
            f"{sheet.source} has numbers for the names of its columns, as if its first row was taken for a "
            "header. Load it without a header, or give --wide if they are symbols.",
        )
        check_not_bars(numbers, closes)
    first: dict[str, int] = {}
    for index in closes:
        require(
            first.setdefault(names[index], index) == index,
            f"{sheet.source}: columns {first[names[index]] + 1} and {index + 1} are both called "
            f"{names[index]!r}. Give each asset its own name, or read one with --columns close={index + 1}.",
        )
    return [Asset(names[index], {"close": index}, own) for index in closes]
