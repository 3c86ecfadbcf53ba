"""What a journal keeps of the study that it follows, of the prices and of the decisions, and how new bars add to it."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.data.archive import prices_bytes, prices_from
from compoundrl.data.overlap import Overlap
from compoundrl.data.prices import Prices, Table, spoken, stamp
from compoundrl.data.reading.options import ReadOptions
from compoundrl.evaluation.live.account import placed
from compoundrl.evaluation.live.familiarity import Training
from compoundrl.evaluation.live.fills import times_of
from compoundrl.evaluation.live.follower import Follower
from compoundrl.evaluation.live.latest import continued
from compoundrl.evaluation.walk_forward.policy_file import policy_bytes, read_policy
from compoundrl.evaluation.walk_forward.strategy import Strategy
from compoundrl.markets.history import History
from compoundrl.markets.ledger import Ledger
from compoundrl.stats.sequential import Expectation
from compoundrl.storage.journal import Journal
from compoundrl.storage.record import to_json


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
    """A journal's content, apart from the broker's fills."""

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
        times = times_of([row[0] for row in rows[::assets]], prices)
        return cls(terms, prices, follower, *(_on_bars(table, times, prices) for table in (targets, positions)))

    @property
    def first_bar(self) -> int:
        """The first that was decided."""
        return len(self.prices) - len(self.targets)

    def take(
        self,
        journal: Journal,
        strategy: Strategy,
        given: Prices,
        reading: ReadOptions,
        accept_changes: bool,
        progress: Callable[[float], None] | None,
    ) -> list[str]:
        """Decide the bars of `given` that are new, and write them to `journal`. Gives the notes on the prices."""
        known, training = self.prices, self.terms.training
        overlap = Overlap(known, training.matched(given, known))
        prices = continued(overlap, strategy.settings.features, reading, accept_changes)
        first = int(prices.stamps.searchsorted(known.stamps[-1], "right")) if accept_changes else len(known)
        first, notes = first - (not len(self.targets)), list(prices.notes)  # a new journal decides the last known bar
        if first < len(prices) or accept_changes:
            history = self._advance(journal, strategy, prices, first, progress or (lambda share: None))
            notes += training.oddities(prices, history.features)
        if first == len(prices):
            notes.append(f"The file has not advanced: it has no finished bar after {spoken(known.time[-1])}.")
        return notes

    def _advance(
        self, journal: Journal, strategy: Strategy, prices: Prices, first: int, progress: Callable[[float], None]
    ) -> History:
        """Decide the bars of `prices` from `first` on, and write them to `journal`. Gives what the policy saw."""
        settings, terms, follower = strategy.settings, self.terms, self.follower
        if len(self.targets):
            times = self.prices.stamps[self.first_bar :]
            self.targets, self.positions = (_on_bars(t, times, prices[:first]) for t in (self.targets, self.positions))
        self.prices, refits, targets = prices, [], list[NDArray]()
        history_of = partial(History.of, costs=settings, own=settings.features, wanted=terms.training.features)
        history, fold = history_of(prices), terms.study["folds"][-1]["bars"]
        for target in follower.targets(strategy, history, lambda bar: history_of(prices[:bar]), first, fold):
            if follower.fitted == first + len(targets) > terms.training.rows:
                refits.append(follower.fitted)
            targets.append(target)
            progress(len(targets) / (len(prices) - first))
        orders = placed(Ledger.of(prices, settings), self.positions, targets, first - len(self.positions), terms.equity)
        self.targets, self.positions = np.vstack([self.targets, *targets]), np.vstack([self.positions, *orders])
        self._write(journal, first, refits)
        return history

    def _write(self, journal: Journal, first: int, refits: list[int]) -> None:
        prices, now = self.prices, datetime.now(UTC).isoformat(timespec="seconds")
        targets, positions = (table[first - self.first_bar :].tolist() for table in (self.targets, self.positions))
        rows = (
            (stamp(time), *row, now)
            for time, wanted, ordered in zip(prices.time[first:], targets, positions, strict=True)
            for row in zip(prices.symbols, wanted, ordered, strict=True)
        )
        journal.append("decisions", rows)
        journal.append("refits", ((stamp(prices.time[bar]), bar) for bar in refits))
        journal.put("terms", to_json(asdict(self.terms)).encode())
        journal.put("prices", prices_bytes(prices))
        journal.put("policy", policy_bytes(self.follower.policy))
        journal.put("memory", self.follower.memory())


def _on_bars(table: Table, times: NDArray, prices: Prices) -> Table:
    """The rows of `table`, decided at `times`, on the last bars of `prices`, which a revision may have changed."""
    if np.array_equal(times, prices.stamps[-len(times) :]):
        return table
    bars = prices.stamps.searchsorted(times, "right") - 1
    spread = np.full((len(prices) - bars[0], table.shape[1]), np.nan)
    spread[bars - bars[0]] = table
    return spread
