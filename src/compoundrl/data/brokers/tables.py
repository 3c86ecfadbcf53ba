"""A broker's file as rows whose cells have roles, by the layouts and words of `layouts.toml`.

One file may hold several tables, and several accounts.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from compoundrl.core.errors import InputError, require
from compoundrl.data.brokers import LARGEST
from compoundrl.data.brokers.options import BrokerOptions
from compoundrl.data.reading.currencies import CURRENCIES, Money, currency_of
from compoundrl.data.reading.delimited import numbered_lines, separated
from compoundrl.data.reading.files import Grid, Text, cell_text, is_path, pages
from compoundrl.data.reading.numbers import Numbers
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.sheet import Sheet, is_value, listed, quoted
from compoundrl.data.reading.tables import frame_in
from compoundrl.data.reading.vocabulary import folded, key

KNOWN = tomllib.loads(Path(__file__).with_name("layouts.toml").read_text("utf-8"))
CASH_CODES = CURRENCIES.keys() - set(KNOWN["currencies"]["tickers"].split())
"""The currencies that, as a row's symbol, can be taken for money."""
UNPAID = ("FUT", "CFD")
"""The classes of contracts, for which only fees and gains change hands."""
SEVERAL = ("account", "action", "fee", "unclear")
"""The roles that more than one column may have."""
SIGNS = "".join(KNOWN["currencies"]["signs"])
TITLE_CURRENCY = re.compile(rf"[ (]({'|'.join(CURRENCIES)}|[{SIGNS}])\)?\s*$")
Lines: TypeAlias = list[tuple[str, list[str]]]
"""The place and the cells of each line."""
NUMERIC = (
    *("units", "filled", "price", "multiplier", "rate", "gross", "net", "amount", "fee", "cost", "deposit"),
    *("withdrawal", "value", "last", "unclear", "fee_list"),
)
UNIT = re.compile(f"[{SIGNS}]|" + r"^[A-Z]{3,5}(?= )|(?:(?<=[\d)])|(?<= ))(?:GBp|[A-Z]{2}[A-Z\d]*)$")
"""A currency or a coin beside a number."""
FRAMING = re.compile(r"[BE]O[FAS]|MSG")
"""The first cell of the lines that open and close the parts of a Flex file."""


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One kind of table that a broker exports."""

    name: str
    marks: Sequence[str]
    """What its header has, as titles joined by commas. `@role` is any title of that role."""
    lacks: str = ""
    gives: Literal["fills", "positions", "cash", ""] = ""
    refusal: str = ""
    """Why it cannot be read, and what to export instead."""
    plain: bool = False
    """Whether anyone may have written it, so that a column that is not known may matter."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """The titles of the roles that differ from the usual. `#3` is the third column."""
    orders: Sequence[str] = ()
    """In place of titles, which come in many languages: the roles of the titled columns, for each count of them."""
    rewrite: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For a role, a pattern in its cells and what replaces it."""
    only: Mapping[str, str] = field(default_factory=dict)
    """For a role, what the rows that count have in it."""
    no_trade: Mapping[str, str] = field(default_factory=dict)
    """The same for the rows that look like trades and are none."""
    one_for_each_account: bool = False
    """Whether a second such table is another account's, which the line above it names."""
    action: str = ""
    """What every row does."""
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    zone: str = ""
    currency: str = ""
    settles_at_home: bool = False
    """Whether amounts and fees that state no currency are in the account's, whatever the price's."""
    signed: bool = False
    """Whether money that leaves the account is negative."""
    fee_sign: int = 0
    """The sign of a fee that was paid, where the other sign is a rebate."""
    pairs: bool = False
    """Whether symbols are a coin and its quote, run together."""
    note: str = ""

    def fits(self, names: Sequence[str]) -> bool:
        """Whether it has a header of these `names`."""
        titled = [name for name in names if name]

        def has(mark: str) -> bool:
            return bool(re.search(rf"(?:^|,)(?:{'|'.join(_alternatives(mark))})(?:,|$)", ",".join(titled)))

        counted = not self.orders or any(len(order.split()) == len(titled) for order in self.orders)
        return counted and all(map(has, self.marks)) and not (self.lacks and has(self.lacks))

    def roles(self, names: Sequence[str]) -> dict[str, list[int]]:
        """The columns of each role under a header of these `names`."""
        titled = [column for column, name in enumerate(names) if name]
        found: dict[str, list[int]] = {}
        for order in (order.split() for order in self.orders if len(order.split()) == len(titled)):
            for role, column in zip(order, titled, strict=True):
                found.setdefault(role, []).append(column)
            return found
        if names[1:2] == ["header"]:  # a statement's first column is named after its section, such as Fees
            names = ["", *names[1:]]
        for role, titles in {**KNOWN["columns"], **self.columns}.items():
            columns = [
                column
                for title in _alternatives(titles)
                for column in titled
                if title == f"#{column + 1}" or re.fullmatch(title, names[column])
            ]
            if columns:
                found[role] = list(dict.fromkeys(columns)) if role in SEVERAL else columns[:1]
        return found


LAYOUTS = [Layout(**layout) for layout in KNOWN["layout"]]


def name_of(title: str) -> str:
    """A column's title as the layouts spell it: `Total (EUR)` is total."""
    return key(TITLE_CURRENCY.sub("", title))


def is_title(name: str) -> bool:
    """Whether `name` is the usual title of some role."""
    return bool(_pattern(" ".join(KNOWN["columns"].values())).fullmatch(name))


@lru_cache(maxsize=4096)
def matches(words: str, text: str) -> bool:
    """Whether `text` is one of these `words`, whole."""
    return bool(_pattern(words).fullmatch("_".join(folded(text).split())))


@lru_cache(maxsize=1 << 14)
def is_word(kind: str, text: str) -> bool:
    """Whether `text` is one of the `[words]` of this kind."""
    return matches(KNOWN["words"][kind], text)


@lru_cache(maxsize=4096)
def meaning(table: str, text: str) -> str | None:
    """The entry of `[actions]`, `[statuses]` or `[levels]` that has `text`: "" for no text, None for an unknown one."""
    words = re.sub(r"[\W_]+", " ", text)
    return next((name for name, known in KNOWN[table].items() if matches(known, words)), None) if text else ""


@lru_cache(maxsize=4096)
def code_of(text: str) -> str:
    """A currency's or a coin's usual code."""
    code = currency_of(text) if text in ("GBp", "USd") else text.upper()
    return KNOWN["currencies"]["signs"].get(code) or KNOWN["currencies"]["spellings"].get(code, code)


@cache
def _alternatives(words: str) -> list[str]:
    return [
        each for word in words.split() for each in (KNOWN["columns"][word[1:]].split() if word[0] == "@" else [word])
    ]


@cache
def _pattern(words: str) -> re.Pattern[str]:
    return re.compile("|".join(words.split()))


def read_tables(source: Any, gives: str, options: BrokerOptions) -> tuple[list["BrokerTable"], list[str]]:
    """The tables of `source` that give fills, or positions and cash, and notes on any other that may matter."""
    name = str(source) if is_path(source) and str(source) != "-" else f"The table of {gives}"
    tables: list[BrokerTable] = []
    first: list[str] = []
    for lines, continental in _readings(source, name, options):
        first = max(first, *(cells for _, cells in lines[:20]), [], key=lambda cells: (_titled(cells), len(cells) > 1))
        tables = _tables(lines, gives, options, continental)
        if any(table.layout.name for table in tables):
            break
    wanted = [table for table in tables if table.layout.gives == gives]
    wanted = [table for table in wanted if not table.layout.plain] or wanted
    for table in tables:
        require(not table.layout.refusal, f"{table.place} begins {table.layout.name}. {table.layout.refusal}")
    if not wanted:
        found = next((table.layout.name for table in tables if table.layout.gives in ("fills", "positions")), "")
        needed = "time, symbol, units and price" if gives == "fills" else "symbol and units"
        seen = f"but {found}" if found else f"and its columns are: {listed(first) or 'none'}"
        raise InputError(
            f"{name} has no table of {gives}, {seen}. Export the {'trades' if gives == 'fills' else gives}, or give a "
            f"table whose header has {needed}."
        )
    unread = [table for table in tables if table.lines and table not in wanted]
    notes = [
        f"The table at {table.place} is of no known layout, and was left out." for table in unread if table.layout.plain
    ]
    notes += dict.fromkeys(table.layout.note for table in wanted if table.layout.note)
    return wanted + [table for table in tables if gives == "positions" and table.layout.gives == "cash"], notes


def of_one_account(rows: Sequence["Row"], chosen: str | None) -> list["Row"]:
    """The `rows` of the account that is `chosen`, or of the only one."""
    labels = {row: row.text("account") or row.table.account for row in rows}
    known = [label for label in dict.fromkeys(labels.values()) if label]
    if not known or chosen == "all" or (chosen is None and len(known) == 1):
        return list(rows)
    part = (chosen or "").casefold()
    names = {row: map(str.casefold, (label, *row.texts("account").values())) for row, label in labels.items() if label}
    exact = {labels[row] for row in names if part in names[row]}
    found = exact or {label for label in known if part in label.casefold()}
    require(
        len(found) == 1,
        f"{rows[0].table.place} begins the rows of these accounts: {listed(known)}. Give --account-id with the one "
        "that trades this study, or a part of its name that no other has, or all.",
    )
    return [row for row in rows if labels[row] in ("", *found)]


def counted_once(places: Mapping["Row", int | None]) -> dict["Row", int | None]:
    """The rows that count, with their assets, where a file has both orders and executions, or positions and lots."""
    groups: dict[tuple[int | None, str], dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row, place in places.items():
        if (level := meaning("levels", row.text("level"))) is None:
            level = quoted(row.text("level"))
            raise row.refusal(f"has the level of detail {level}, which is not known. Export without it.")
        groups[place, key(row.symbol or row.text("isin"))][level].append(row)
    kept: set[Row] = set()
    for rows in groups.values():
        whole, part = (sum(abs(row.number("units") or 0) for row in rows[level]) for level in ("whole", "part"))
        by_parts = not rows["whole"] or (rows["whole"][0].layout.gives == "fills" and np.isclose(whole, part))
        kept.update(rows[""], rows["part" if by_parts else "whole"])
    return {row: place for row, place in places.items() if row in kept}


@dataclass(eq=False)
class BrokerTable:
    """A header and the lines under it. It is read by columns, once, since an export may hold years of fills."""

    place: str
    titles: list[str]
    layout: Layout
    options: BrokerOptions
    account: str = ""
    base_currency: str = ""
    continental: bool = False
    """Whether the file looks to come from where 1.234 means 1234."""
    lines: Lines = field(default_factory=list)

    @cached_property
    def names(self) -> list[str]:
        """The titles as the layouts spell them."""
        return list(map(name_of, self.titles))

    @cached_property
    def roles(self) -> dict[str, list[int]]:
        """The columns of each role."""
        return self.layout.roles(self.names)

    @cached_property
    def rows(self) -> list["Row"]:
        """All but totals, those that the layout passes over, and repeats of a trade that has its own number."""
        texts = zip(*map(self.texts, self.roles), strict=True)
        rows = (Row(self, index, dict(zip(self.roles, cells, strict=True))) for index, cells in enumerate(texts))
        has_ids = any(is_word("trade_id", self.names[column]) for column in self.roles.get("reference", ()))
        once = {tuple(row.cells) if has_ids and row.text("reference") else row: row for row in rows if row.counts}
        return list(once.values())

    def cells(self, column: int, role: str = "") -> list[str]:
        """A column's text on each line. In a layout that goes by order, the untitled columns after it belong to it."""
        end: int | None = column + 1
        if self.layout.orders:
            end = next((at for at, name in enumerate(self.names) if name and at > column), None)
        texts = [" ".join(cells[column:end]).strip() for _, cells in self.lines]
        pattern, replacement = self.layout.rewrite.get(role, ("", ""))
        cleared = {text: re.sub(pattern, replacement, text).strip() if pattern else text for text in set(texts)}
        blank = {text for text in cleared.values() if not text[:1].isdigit() and is_word("blank", text)}
        blank -= {"NA", "NAN", "NAT"} if role == "symbol" else set()
        return ["" if cleared[text] in blank else cleared[text] for text in texts]

    def texts(self, role: str) -> list[str]:
        """The filled cells of a role on each line, joined."""
        columns = [self.cells(column, role) for column in self.roles.get(role, ())] or [[""] * len(self.lines)]
        return columns[0] if len(columns) == 1 else [" ".join(filter(None, row)) for row in zip(*columns, strict=True)]

    def moneys(self, row: "Row", role: str) -> Iterator[Money]:
        """The numbers that a `row` has for a role. One that is unreadable matters only if it is asked for."""
        if any(row.cells[len(self.titles) :]) and not self.layout.orders:
            raise row.refusal("has more cells than the header. Put quotes round any cell that holds a separator.")
        for column in self.roles[role]:
            place, texts, units = self._numeric[role, column]
            if text := texts[row.index]:
                value = float(self._numbers.lenient(place)[row.index])
                if not abs(value) <= LARGEST or text.endswith("%"):
                    self._numbers.read(place, np.array([row.index]))  # which may know the cause
                    raise row.refusal(f"has {quoted(text)} under {quoted(self.titles[column])}. Give a number there.")
                yield Money(value, units[row.index])

    def sheet(self, columns: Sequence[tuple[str, Sequence[str]]]) -> Sheet:
        """These `columns` of text, with a cell for each line, for the readers of numbers and times."""
        return Sheet.of(self.place, columns, [place for place, _ in self.lines], continental=self.continental)

    def unknown_columns(self) -> Iterator[tuple[int, dict["Row", str]]]:
        """The columns that have no role, with the cells that are filled."""
        taken = {column for columns in self.roles.values() for column in columns}
        taken |= {sibling for column in taken if (sibling := self._currency_column(column)) is not None}
        for column in sorted(set(range(len(self.titles))) - taken):
            cells = self.cells(column)
            if filled := {row: cells[row.index] for row in self.rows if cells[row.index]}:
                yield column, filled

    def not_understood(self, column: int, role: str) -> InputError:
        """The error for a column that might have this `role`."""
        example = next(filter(None, self.cells(column)))
        return InputError(
            f"{self.place}: the column {quoted(self.titles[column] or column + 1)}, with {quoted(example)}, is not "
            f"known, and might hold each row's {role}. If it does, call it {role}; if not, delete it."
        )

    @cached_property
    def _numeric(self) -> dict[tuple[str, int], tuple[int, list[str], list[str]]]:
        """By role and column: its place in `_numbers`, its bare numbers, and their units."""
        found, symbols = {}, self.texts("symbol") if self.layout.pairs else [""] * len(self.lines)
        places = [(role, column) for role in NUMERIC for column in self.roles.get(role, ())]
        for place, (role, column) in enumerate(places):
            titled, sibling = TITLE_CURRENCY.search(self.titles[column]), self._currency_column(column)
            stated = [""] * len(self.lines) if sibling is None else self.cells(sibling)
            split = [self._split(*pair) for pair in zip(self.cells(column, role), symbols, strict=True)]
            units = [unit or own or (titled[1] if titled else "") for (_, unit), own in zip(split, stated, strict=True)]
            found[role, column] = place, [number for number, _ in split], list(map(code_of, units))
        return found

    @cached_property
    def _numbers(self) -> Numbers:
        sheet = self.sheet([(self.titles[column], texts) for (_, column), (_, texts, _) in self._numeric.items()])
        if not (self.continental or self.layout.plain or self.layout.orders):
            sheet = replace(sheet, decimal="point")  # as these brokers write it, unless some cell shows otherwise
        return Numbers(sheet, range(len(self._numeric)), self.options.decimal)

    def _split(self, text: str, symbol: str) -> tuple[str, str]:
        """A cell's number, and the unit beside it, which may be the coin of its row's `symbol`."""
        if not text.strip("-.,0123456789"):
            return text, ""
        if text in CURRENCIES and self.layout.orders:
            return "", text
        # The digits of a coin such as 1INCH would pass for the number's.
        coins = (symbol[:end] for end in range(len(symbol), 1, -1) if not symbol[:end].isdigit())
        unit = next(filter(text.endswith, coins), "") or "".join(UNIT.findall(text)[:1])
        return "".join(text.rsplit(unit, 1) if unit else text).strip(), unit

    def _currency_column(self, column: int) -> int | None:
        """The column that states another's currency, as `Currency (Total)` and `Fee Coin` do."""
        name = self.names[column]
        siblings = (f"currency{name}", f"{name.removesuffix('cost') or name}currency", f"{name}coin", f"{name}asset")
        return next((self.names.index(sibling) for sibling in siblings if sibling in self.names), None)


class Row:
    """One line of a table."""

    def __init__(self, table: BrokerTable, index: int, texts: dict[str, str]) -> None:
        self.table, self.layout, self.index, self._texts = table, table.layout, index, texts
        (self.place, self.cells), self._moneys = table.lines[index], dict[str, tuple[Money, ...]]()
        self.symbol = self.text("symbol")
        self.currency = code_of(self.text("currency")) or self.layout.currency
        """That of the numbers that state none."""
        name = " ".join(self.text("name").split())
        has_strike, says_option = bool(self.text("strike").strip("0.,")), is_word("option", name)
        self.is_option = has_strike or says_option or is_word("option_class", self.text("class"))
        self.label = self.symbol or self.text("isin") or name
        """What it calls its asset."""
        if self.is_option:
            self.label = name if says_option else f"{self.symbol} option"

    @property
    def counts(self) -> bool:
        """Whether it is neither a total nor a row that its layout passes over."""
        first = next(filter(None, self.cells[2:] if self.cells[1:2] == ["Data"] else self.cells), "")
        is_total = is_word("total", first) or (is_word("total", self.symbol) and not self.text("price"))
        return not is_total and (not self.layout.only or self.has(self.layout.only))

    def has(self, words: Mapping[str, str]) -> bool:
        """Whether the cell of each role is one of its `words`."""
        return all(matches(some, self.text(role)) for role, some in words.items())

    def text(self, role: str) -> str:
        """The cell of a role, or nothing."""
        return self._texts.get(role, "")

    def texts(self, role: str) -> dict[int, str]:
        """The filled cells of a role that several columns may have, by column."""
        columns, cells = self.table.roles.get(role, ()), self.cells
        if len(columns) == 1:
            return {columns[0]: self.text(role)} if self.text(role) else {}
        return {at: cells[at] for at in columns if at < len(cells) and not is_word("blank", cells[at])}

    def moneys(self, role: str) -> tuple[Money, ...]:
        """The numbers of a role."""
        if self._texts.get(role) and role not in self._moneys:
            self._moneys[role] = tuple(self.table.moneys(self, role))
        return self._moneys.get(role, ())

    def money(self, *roles: str) -> Money | None:
        """The number of the first of these `roles` that has one."""
        for role in roles:
            if found := self.moneys(role):
                return found[0]
        return None

    def number(self, *roles: str) -> float | None:
        """The same without its unit."""
        return money.value if (money := self.money(*roles)) else None

    def refusal(self, complaint: str) -> InputError:
        """The error for this row: its place, then `complaint`."""
        return InputError(f"{self.place} {complaint}")


def _tables(lines: Lines, gives: str, options: BrokerOptions, continental: bool) -> list[BrokerTable]:
    tables: list[BrokerTable] = []
    above = account = base_currency = ""
    is_framed = any(cells[:1] in (["BOF"], ["BOS"]) for _, cells in lines[:3])
    for place, cells in lines:
        filled = [cell for cell in cells if cell]
        if not filled or filled[0].startswith("# ") or (is_framed and FRAMING.fullmatch(cells[0])):
            continue
        if len(filled) == 4 and filled[1] == "Data":  # a statement's fields
            base_currency = filled[3] if is_word("base_currency", filled[2]) else base_currency
            account = filled[3] if matches(KNOWN["columns"]["account"], filled[2]) else account
        in_section = bool(tables) and tables[-1].names[1:2] == ["header"]
        if in_section and cells[1:2] == ["Data"]:
            tables[-1].lines.append((place, cells))
        elif layout := _layout_of(cells, gives):
            named = (above or place) if layout.one_for_each_account else account
            tables.append(BrokerTable(place, cells, layout, options, named, continental=continental))
        elif tables and not in_section:
            tables[-1].lines.append((place, cells))
        above = filled[0] if len(filled) == 1 else ""
    accounts = {table.account for table in tables if table.layout.gives} - {""}
    return [
        replace(table, base_currency=base_currency, account=table.account * (len(accounts) > 1)) for table in tables
    ]


def _layout_of(cells: list[str], gives: str) -> Layout | None:
    """The layout whose header these `cells` are. A header of no known layout gets one that gives nothing."""
    if any(map(is_value, cells)) and cells[1:2] != ["Header"]:
        return None
    names = list(map(name_of, cells))
    fitting = (each for each in LAYOUTS if each.fits(names) and (not each.plain or each.gives == gives))
    return next(fitting, Layout(name="", marks=(), plain=True) if _titled(cells) > 3 else None)


def _titled(cells: list[str]) -> int:
    return len({name for name in map(name_of, cells) if is_title(name)})


def _readings(source: Any, name: str, options: BrokerOptions) -> Iterator[tuple[Lines, bool]]:
    """The lines of `source` on each sheet, or with each separator, and whether 1.234 may mean 1234 in them."""
    for title, page in pages(source, name, options.encoding):
        if isinstance(page, Text):
            for separator in (",", ";", "tab", "|", "space"):
                unwrapped, mark = separated(page.data, title, replace(ReadOptions(), separator=separator))
                lines = numbered_lines(unwrapped[:].decode(errors="replace"), mark, title)
                yield [(place, list(map(_bare, cells))) for place, cells in lines], mark == ";"
        elif isinstance(page, Grid):
            yield _rows(page.rows, title), True
        else:
            frame = _records(page, title)
            yield [(title, list(map(str, frame.columns))), *_rows(frame.itertuples(index=False), title)], False


def _rows(rows: Iterable[Iterable[Any]], name: str) -> Lines:
    return [(f"{name}, row {n}", [_bare(cell_text(cell)) for cell in row]) for n, row in enumerate(rows, 1)]


def _records(page: Any, name: str) -> pd.DataFrame:
    """A DataFrame with its index among its columns, a list of records, or a balance as ccxt gives it."""
    if isinstance(page, Mapping) and isinstance(page.get("total"), Mapping):
        return pd.DataFrame(page["total"].items(), columns=["symbol", "units"])
    if isinstance(page, list) and all(isinstance(record, dict) for record in page):
        return pd.json_normalize(page) if page else pd.DataFrame(columns=["time", "symbol", "units"])
    require(isinstance(page, pd.DataFrame | dict | list), f"{name} is no table. Give a path, a DataFrame or records.")
    frame = page if isinstance(page, pd.DataFrame) else frame_in(page, name)
    if isinstance(frame.index, pd.DatetimeIndex) and not any(frame.index.names):
        frame = frame.rename_axis("time")
    return frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame


def _bare(cell: str) -> str:
    """Without padding, or the marks that make a spreadsheet take it for text."""
    cell = cell.strip(" \t\r\n\xa0\ufeff\0")
    return re.sub(r"""^="(.*)"$|^'""", r"\1", cell) if cell.startswith(("=", "'")) else cell
