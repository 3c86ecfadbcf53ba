"""One asset's bars oldest first, and each time once unless they are ticks."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.prices import Prices, counted, spoken
from compoundrl.data.reading.rows import Rows


def in_order(prices: Prices, rows: Rows, places: NDArray[np.intp], ticks: bool | None) -> Prices:
    """`prices` oldest first, with rows that repeat counted once. `places` are their indices in `rows`."""
    stamps = prices.stamps
    # Ticks that share a stamp keep their order, which in a newest-first file is from the bottom up.
    step = -1 if (stamps[1:] < stamps[:-1]).sum() > (stamps[1:] > stamps[:-1]).sum() else 1
    order = np.arange(len(stamps))[::step][np.argsort(stamps[::step], kind="stable")]
    prices = _note_disorder(prices, step)
    prices, places, stamps = prices.taken(order), places[order], stamps[order]
    later = np.flatnonzero(stamps[1:] == stamps[:-1]) + 1
    if not len(later):
        return prices
    ticks = _are_ticks(prices, later) if ticks is None else ticks
    own = prices.columns if ticks else {name: prices.columns[name] for name in rows.wanted if name in prices.columns}
    same = np.ones(len(later), bool)
    for table in (*prices.tables().values(), *own.values()):
        first, second = table[later - 1, 0], table[later, 0]
        same &= (first == second) | (np.isnan(first) & np.isnan(second))
    if not ticks and not same.all():
        raise _conflict(prices, rows, places, int(later[same.argmin()]))
    if same.any():
        note = f"{counted(int(same.sum()), 'row')} that only repeated another left out."
        prices = prices.noted(note, repeated_rows=int(same.sum())).taken(np.delete(np.arange(len(prices)), later[same]))
    if not same.all():
        prices = prices.noted(f"{counted(int((~same).sum()), 'tick')} had the time stamp of the one before.")
    return prices


def _note_disorder(prices: Prices, step: int) -> Prices:
    """A row out of order may have a mistyped date."""
    stamps = prices.stamps[::step]
    back = np.flatnonzero(stamps[1:] < stamps[:-1])
    if not len(back):
        return prices
    one, other = map(spoken, prices.time[::step][back[0] : back[0] + 2][::step])
    return prices.noted(
        f"Rows were out of order in {counted(len(back), 'place')} ({other} follows {one}), and were sorted."
    )


def _are_ticks(prices: Prices, later: NDArray[np.intp]) -> bool:
    """Whether the rows are intraday quotes or come at no steady pace, and those of one stamp are near."""
    if prices.open is not None or not prices.dated:
        return False
    gaps = prices.gaps
    gaps = gaps[gaps > 0]
    usual = np.median(gaps) if len(gaps) else 0
    hurried = usual < 60 or prices.spread is not None or (gaps % 60 != 0).mean() > 0.5
    near = np.median(np.abs(np.log(prices.close[later, 0] / prices.close[later - 1, 0]))) < 0.02
    return bool(usual < 6 * 3600 and hurried and near)


def _conflict(prices: Prices, rows: Rows, places: NDArray[np.intp], second: int) -> InputError:
    sheet, pair = rows.sheet, sorted((second - 1, second), key=lambda index: places[index])
    one, other = (rows.row(places[index]) for index in pair)
    closes = " and ".join(f"{prices.close[index, 0]:.10g}" for index in pair)
    return InputError(
        f"{sheet.place(one)} and {sheet.place(other).removeprefix(sheet.source + ', ')} are different bars "
        f"with one time, {spoken(prices.time[second])} (closes {closes}). Remove one. If they are different "
        "assets, give --columns symbol=NAME; if ticks, --ticks; if the clocks went back, --timezone."
    )
