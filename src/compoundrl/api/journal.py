"""What a journal keeps: the study that it follows, the prices, the decisions and the broker's fills."""

import json
from collections import Counter
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import require
from compoundrl.data.archive import prices_bytes, prices_from
from compoundrl.data.prices import Prices, Table, spoken, stamp, stamps_of
from compoundrl.evaluation.familiarity import Training
from compoundrl.evaluation.follower import Follower
from compoundrl.evaluation.policy_file import policy_bytes, read_policy
from compoundrl.stats.sequential import Expectation
from compoundrl.storage.journal import Journal, Row
from compoundrl.storage.record import to_json

FILLS = ["time", "symbol", "units", "price", "cost", "deposit"]


@dataclass(frozen=True)
class Terms:
    """What was settled on the first day. The journal needs nothing more of the study's files."""

    study: dict[str, Any]
    """Its summary."""
    training: Training
    expectation: Expectation
    equity: float


@dataclass(eq=False)
class Record:
    """A journal's content."""

    terms: Terms
    prices: Prices
    follower: Follower
    targets: Table
    """What was wanted at each of the last bars of `prices`; NaN for no order."""
    positions: Table
    """What the paper account ordered of that, since an order may not pay."""

    @classmethod
    def read(cls, journal: Journal) -> Self | None:
        """None if the journal is new."""
        if not journal.has("terms"):
            return None
        found, prices = json.loads(journal.get("terms")), prices_from(journal.get("prices"))
        terms = Terms(
            found["study"], Training(**found["training"]), Expectation(**found["expectation"]), found["equity"]
        )
        follower = Follower.restore(read_policy(journal.get("policy")), journal.get("memory"))
        rows, assets = journal.rows("decisions"), len(prices.symbols)
        targets, positions = np.array([row[2:4] for row in rows], float).T.reshape(2, -1, assets)
        times = _times([row[0] for row in rows[::assets]], prices)
        return cls(terms, prices, follower, *(on_bars(table, times, prices) for table in (targets, positions)))

    def write(self, journal: Journal, decided: int, refits: list[int]) -> None:
        """Add the last bars `decided`, and the `refits` among them."""
        first, now = len(self.prices) - decided, datetime.now(UTC).isoformat(timespec="seconds")
        rows = (
            (stamp(self.prices.time[bar]), symbol, target, position, now)
            for bar in range(first, len(self.prices))
            for symbol, target, position in zip(
                self.prices.symbols,
                *(table[bar - len(self.prices)].tolist() for table in (self.targets, self.positions)),
                strict=True,
            )
        )
        journal.append("decisions", rows)
        journal.append("refits", ((stamp(self.prices.time[bar]), bar) for bar in refits))
        journal.put("terms", to_json(asdict(self.terms)).encode())
        journal.put("prices", prices_bytes(self.prices))
        journal.put("policy", policy_bytes(self.follower.policy))
        journal.put("memory", self.follower.memory())


def on_bars(table: Table, times: NDArray, prices: Prices) -> Table:
    """The rows of `table`, decided at `times`, on the last bars of `prices`, which a revision may have changed."""
    if np.array_equal(times, prices.stamps[-len(times) :]):
        return table
    bars = prices.stamps.searchsorted(times, "right") - 1
    spread = np.full((len(prices) - bars[0], table.shape[1]), np.nan)
    spread[bars - bars[0]] = table
    return spread


def add_fills(journal: Journal, fills: pd.DataFrame) -> None:
    """Keep those of `fills` that are not kept yet, so that a file may hold the day's or all so far."""
    given = Counter((stamp(time), *rest) for time, *rest in fills[FILLS].itertuples(index=False))
    kept = Counter(journal.rows("fills"))
    left_out = {_identity(row) for row in kept - given}
    for row in given - kept:
        require(
            _identity(row) not in left_out,
            f"The journal has {row[2]:g} {row[1]} at {spoken(pd.Timestamp(row[0]))} already, at another price or cost. "
            "If both happened, give both. To correct it, give it as it was, then its opposite, then the right one.",
        )
    journal.append("fills", (given - kept).elements())
    journal.put("real", b"")


def kept_fills(journal: Journal, prices: Prices) -> pd.DataFrame | None:
    """The real fills and transfers, oldest first. None for a journal that has only traded on paper."""
    if not journal.has("real"):
        return None
    fills = pd.DataFrame(journal.rows("fills"), columns=FILLS).astype(dict.fromkeys(FILLS[2:], float))
    return fills.assign(time=_times(fills["time"].tolist(), prices)).sort_values("time", kind="stable")


def _identity(fill: Row) -> Row:
    return *fill[:3], fill[-1]


def _times(stamps: list[Any], prices: Prices) -> NDArray:
    return stamps_of(pd.to_datetime(stamps, format="ISO8601")) if prices.dated else np.array(stamps)
