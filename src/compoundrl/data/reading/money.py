"""What a table says about money beside its prices: dividends, splits, delistings and currencies.

A column that bears on money is used, or the run stops.
"""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import YEAR, Values
from compoundrl.data.reading.bars import CLOSES
from compoundrl.data.reading.columns import Asset, Chosen
from compoundrl.data.reading.currencies import currency_of
from compoundrl.data.reading.numbers import Numbers, normalised
from compoundrl.data.reading.sheet import SAMPLE, Column, Pick, Sheet, is_missing, listed, quoted
from compoundrl.data.reading.times import Timeline
from compoundrl.data.reading.vocabulary import EVENTS, PATTERNS, WORDS, bare, key, money_role, role_of

MERGED, DROPPED = 200, 400
"""CRSP's first code for a merger or an exchange of shares, and its first for a liquidation or a removal."""


def _ratio(text: str) -> float:
    """New shares for an old one, from 2:1, 2/1 or 3 for 2."""
    found = re.fullmatch(PATTERNS["ratio"], text.replace(",", "."))
    return float(found[1]) / float(found[2]) if found and float(found[2]) else np.nan


def event_values(numbers: Numbers, index: int, role: str) -> Values:
    """The events in a column. One that cannot be read is refused, and an unknown delisting return is -inf."""
    values, text = numbers.parse(index)
    rows = np.flatnonzero(text) if text is not None else np.arange(0)
    column, values = numbers.sheet.columns[index], values.copy()
    cells = [cell.strip() for cell in column.cells.take(rows).to_pylist()]
    if key(column.name) in WORDS["delisting_codes"]:
        for row in np.flatnonzero(values >= DROPPED)[:1]:
            remedy = "Export DLRET too, or give --columns delisting=none if they got the last close."
            raise numbers.sheet.refusal(row, index, f"is a delisting that may have cost holders all. {remedy}")
        return np.where(values >= MERGED, -np.inf, np.nan)
    if key(column.name) in WORDS["added_shares"]:
        # Beside an amount it stands for a spin-off or rights, which that amount pays for.
        paid = np.any([numbers.lenient(at) > 0 for at in numbers.sheet.named("dividend")], axis=0)
        values = np.where(paid | (values <= -1), np.nan, 1 + values)
    if role == "delisting":
        values[rows] = [-np.inf if cell in WORDS["no_delisting"] else np.nan for cell in cells]
        values[np.isin(values, [float(code) for code in WORDS["no_delisting"] if code[0] == "-"])] = -np.inf
        values[values == 0] = np.nan
    elif role == "split":
        values[rows] = list(map(_ratio, cells))
        if len(rows) > 0.9 * len(values) and np.isnan(values).all():
            return values  # train and test
    impossible = (values < -(role == "delisting")) & (values != -np.inf)
    if role != "delisting" and column.is_text and np.mean(values > 0) < 0.9:  # On every row, percent is a yield.
        impossible |= pc.ends_with(column.text, "%").to_numpy(False) & (values > 0)
    for row in (*rows[np.isnan(values[rows])][:1], *np.flatnonzero(impossible)[:1]):
        complaint = f"cannot be read as a {role.replace('_', ' ')}. Correct the cell, or give --columns {role}=none."
        raise numbers.sheet.refusal(row, index, complaint)
    return values


def events_among_prices(numbers: Numbers, index: int) -> dict[str, Values]:
    """The events that stand in a column of prices, as Yahoo's pages have 0.22 Dividend and 4:1 Stock Splits."""
    text, events = numbers.parse(index)[1], dict[str, Values]()
    for row in np.flatnonzero(text).tolist() if text is not None else ():
        cell = " ".join(numbers.sheet.columns[index].cells[row].as_py().split())
        found = re.fullmatch(r"\W*(\d[\d.,:/ ]*?) ?(\D+)", cell)
        if found and (role := role_of(found[2])[0]) in EVENTS:
            amount = _ratio(found[1] if role == "split" else f"{found[1]}:1")
            if np.isnan(amount):
                raise numbers.sheet.refusal(row, index, "cannot be read. Write it as 0.22 Dividend or 2:1 Split.")
            events.setdefault(role, np.full(len(numbers.sheet), np.nan))[row] = amount
    return events


def check_all_used(numbers: Numbers, free: list[int], assets: list[Asset], chosen: Chosen) -> None:
    """Refuse a column that is named for events and holds some, if no asset takes it and the user has not spoken."""
    sheet, used = numbers.sheet, {index for asset in assets for index in asset.fields.values()}
    for index in (index for index in free if index not in used):
        column = sheet.columns[index]
        # A column of remarks, which is mostly empty, says in its cells what it is about.
        is_remark = column.is_text and index not in numbers.columns and len(column.sample) < min(len(sheet), SAMPLE) / 4
        remarks = column.text.unique().to_pylist()[:SAMPLE] if is_remark else []
        unstated = (role for role in map(money_role, remarks) if role and role not in assets[0].fields)
        if not (role := money_role(column.name) or next(unstated, "")) or role in chosen:
            continue
        if (twin := assets[0].fields.get(role)) and key(column.name) in WORDS["second_best"]:
            continue
        if _holds_events(numbers, index, role) and not (twin and column.cells == sheet.columns[twin].cells):
            raise InputError(
                f"{sheet.source}: column {sheet.title(index)} seems to hold events that change what a holder earns, "
                f"and would not be used. Give --columns {role}={index + 1} if it is each row's {role}, or --columns "
                f"{role}=none if the prices need no such column; or name it in --features."
            )


def _holds_events(numbers: Numbers, index: int, role: str) -> bool:
    """Whether a column states anything. What stands on most rows and seldom changes is a rate or a label."""
    if index in numbers.columns:
        cells = np.nan_to_num(numbers.lenient(index))
        stated = cells != 0
    else:
        cells = numbers.sheet.columns[index].text.to_numpy(False)
        stated = ~np.isin(cells, [cell for cell in set(cells) if is_missing(cell)])
    if stated.mean() <= 0.5 or role == "funding":
        return bool(stated.any())
    is_split = role == "split" and 0.5 < np.mean(cells == 1) < 1
    return bool(is_split or np.count_nonzero(cells[1:] != cells[:-1]) > len(cells) / 2)


def check_not_events(line: Timeline, numbers: Numbers, asset: Asset, pick: Pick) -> None:
    """Refuse a table of dividends or splits, whose amounts would pass for the prices of an asset."""
    sheet, close = line.sheet, asset.fields.get("close")
    if close is None or not line.dated or role_of(name := sheet.columns[close].name)[0] == "close":
        return
    names = [bare(sheet.source).name, *(sheet.columns[index].name for index in line.columns)]
    if any(re.search(PATTERNS["event_table"], each) for each in (*names, name if len(numbers.columns) < 3 else "")):
        time = line.time[pick]
        require(
            np.count_nonzero(np.nan_to_num(numbers.lenient(close)[pick])) > 2 + 13 * (time.max() - time.min()) / YEAR,
            f"{sheet.source} seems to list dividends or splits, and no prices. Put them in a column beside their "
            "prices, or leave the file out if those are adjusted. If it does hold prices, give --columns close=NAME.",
        )


class StatedCurrencies:
    """What a table states about the currency of each of its assets."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self._coded = sheet, dict[tuple[int, bool], tuple[list[str], np.ndarray]]()

    def of(self, fields: Mapping[str, int], lead: int, pick: Pick) -> str:
        """One asset's currency, from its column of them, the signs in its prices, or their header."""
        column = self.sheet.columns[lead]
        is_marked = column.is_text and any(re.search(r"[^-\d., ]", cell) for cell in column.sample)
        signs = self._in_cells(lead, pick, signs=True) if is_marked else set()
        signs = signs or {_in_header(column, self.sheet.titles)} - {""}
        stated = self._in_cells(fields["currency"], pick, signs=False) if "currency" in fields else set()
        # Files of coins have the coin itself under Currency.
        found = stated if not signs or (stated and all(map(currency_of, stated))) else signs
        require(
            len(stated) < 2 and len(signs) < 2,
            f"{self.sheet.source}: the prices in column {self.sheet.title(lead)} of one asset are in "
            f"{listed(sorted(map(quoted, stated if len(stated) > 1 else signs)))}. Convert them to one currency, or "
            "choose a span with --start and --end.",
        )
        currency = "".join(found)
        paid = _in_header(self.sheet.columns[fields["dividend"]], "") if "dividend" in fields else ""
        require(
            len({paid, currency} - {"", "$"}) < 2,
            f"{self.sheet.source} has dividends in {paid} beside prices in {currency}. Convert them to one currency.",
        )
        return currency

    def _in_cells(self, index: int, pick: Pick, *, signs: bool) -> set[str]:
        if (index, signs) not in self._coded:
            text = normalised(self.sheet.columns[index].text)
            text = pc.replace_substring_regex(text, r"[-+\d.,'’()\s\pZ]", "") if signs else text
            coded = text.dictionary_encode()
            words = coded.dictionary.to_pylist()
            codes = [currency_of(word) or ("" if signs or is_missing(word) else word.upper()) for word in words]
            self._coded[index, signs] = codes, coded.indices.to_numpy()
        codes, places = self._coded[index, signs]
        return {codes[place] for place in pd.unique(places[pick])} - {""}


def _in_header(column: Column, titles: str) -> str:
    """The currency in `SAP (€)`, `Schlusskurs in EUR` or `close_usd`, in a row of the header or in a title."""
    words = re.findall(PATTERNS["currency_in_name"], f"{column.name}\n{column.symbol}")
    words += re.findall(r"[ _](\w{3})$", column.name) if role_of(column.name)[0] in CLOSES else []
    words += [column.unit, *re.findall(r"(?i)currency(?: in|:)? +(\w{3})\b", titles)]
    return next(filter(None, map(currency_of, words)), "")
