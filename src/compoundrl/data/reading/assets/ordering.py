"""One asset's rows oldest first, and each time once unless they are ticks."""

import numpy as np

from compoundrl.core.errors import InputError
from compoundrl.data.prices import counted, spoken, stamps_of
from compoundrl.data.reading.assets.rows import CLOSES, Rows
from compoundrl.data.reading.times.clock import SECOND
from compoundrl.data.reading.vocabulary import VENDOR


def in_order(rows: Rows, ticks: bool | None) -> Rows:
    """`rows` oldest first, with those that repeat counted once."""
    stamps = stamps_of(rows.time)
    if (stamps[1:] > stamps[:-1]).all():
        return rows
    # Ticks that share a stamp keep their order, which in a newest-first file is from the bottom up.
    step = -1 if (stamps[1:] < stamps[:-1]).sum() > (stamps[1:] > stamps[:-1]).sum() else 1
    stamps = stamps[::step]
    if len(back := np.flatnonzero(stamps[1:] < stamps[:-1])):  # a date may be mistyped
        one, other = map(spoken, rows.time[::step][back[0] : back[0] + 2][::step])
        rows = rows.noted(
            f"Rows were out of order in {counted(len(back), 'place')} ({other} follows {one}), and were sorted."
        )
    rows = rows.taken(np.arange(len(stamps))[::step][np.argsort(stamps, kind="stable")])
    later = np.flatnonzero(np.diff(stamps_of(rows.time)).astype(np.int64) == 0) + 1
    ticks = bool(len(later)) and are_ticks(rows) and _are_near(rows, later) if ticks is None else ticks
    compared = [each for role, each in rows.values.items() if ticks or role not in (*VENDOR, "trade")]
    same = np.ones(len(later), bool)
    for each in (*compared, *(each for name, each in rows.own.items() if ticks or name in rows.wanted)):
        same &= (each[later - 1] == each[later]) | (np.isnan(each[later - 1]) & np.isnan(each[later]))
    if not ticks and not same.all():
        raise _conflict(rows, int(later[same.argmin()]))
    if count := int(same.sum()):
        rows = rows.noted(f"{counted(count, 'row')} that only repeated another left out.", repeated_rows=count)
        rows = rows.taken(np.delete(np.arange(len(stamps)), later[same]))
    return (
        rows
        if same.all()
        else rows.noted(f"{counted(len(later) - count, 'tick')} had the time stamp of the one before.")
    )


def are_ticks(rows: Rows) -> bool:
    """Whether the rows are intraday quotes or trades, or come at no steady pace."""
    are_bars = "open" in rows.values and (rows.values["open"] != _closes(rows)).any()
    if are_bars or "returns" in rows.values or rows.time.dtype.kind != "M":
        return False
    gaps = np.diff(stamps_of(rows.time)) / SECOND
    gaps = gaps[gaps > 0]
    usual = np.median(gaps) if len(gaps) else 0
    return bool(
        usual < 6 * 3600 and (usual < 60 or rows.values.keys() & {"bid", "spread"} or (gaps % 60 > 0).mean() > 0.5)
    )


def _closes(rows: Rows) -> np.ndarray:
    return next(rows.values[role] for role in CLOSES if role in rows.values)


def _are_near(rows: Rows, later: np.ndarray) -> bool:
    """Whether rows of one stamp have much the same price, as those of different assets would not."""
    return bool(np.mean(np.abs(np.log(_closes(rows)[later] / _closes(rows)[later - 1])) >= 0.02) < 0.5)


def _conflict(rows: Rows, second: int) -> InputError:
    one, other = rows.place(second - 1), rows.place(second)
    closes = " and ".join(f"{close:.10g}" for close in _closes(rows)[second - 1 : second + 1])
    return InputError(
        f"{one} and {other.removeprefix(one.rpartition(', ')[0] + ', ')} are different bars with one time, "
        f"{spoken(rows.time[second])} (closes {closes}). Remove one. If they are different assets, give "
        "--columns symbol=NAME; if ticks, --ticks; if the clocks went back, --timezone."
    )
