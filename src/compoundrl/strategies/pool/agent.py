"""The default agent. It is one process from the first bar on: its members learn in turn, and trade on paper between.

So every member's record is out of sample, and a fit on a longer file goes on from where a shorter one's stopped.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.core.errors import InputError, require
from compoundrl.nn.options import NetworkOptions
from compoundrl.settings.fields import flag
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import Agent, Breakdown, Fit, State, Tensors, fitted, prefixed, under
from compoundrl.strategies.lookback import in_months
from compoundrl.strategies.pool.exact import TiltedPortfolio
from compoundrl.strategies.pool.member import Member, Span, rebalance_bars, sharing
from compoundrl.strategies.pool.members import MEMBERS, Entry
from compoundrl.strategies.pool.paper import Paper
from compoundrl.strategies.pool.stakes import Record

FIRST_FIT = 32
"""Bars. The shortest study has this many before its first fold."""
FEWEST_BARS, GROWTH = 100, 1.5
"""A learner that is no `Member` waits for so many bars. Unless its fit says how long it lasts, it is fitted again
when the past has grown by this factor, which over a whole file is about as often as alone."""
MOST_RETURNS, MOST_STAKES = 65_536, 2048
"""What a fit keeps of the pool's newest returns, and of its stakes, which are thinned out."""
NEVER, REMEMBERED = 2**62, 100_000


@dataclass(frozen=True, kw_only=True)
class Pool(NetworkOptions):
    """A pool of policies, each staked by what it has compounded after costs."""

    members: tuple[str, ...] = ()
    """Built-in members, agents, or yours: constant,trend,sma:window=50,FILE.py:NAME. Default: built-in that suit."""
    network: Literal["auto", "linear", "mlp", "lstm"] = "auto"
    """The form of the member `exact`. `auto` is linear, which takes none of a network's options."""

    keeps_schedule = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for option in fields(NetworkOptions) if self.network in ("auto", "linear") else ():
            remedy = "Leave it out, or give --network mlp or lstm."
            require(getattr(self, option.name) == option.default, f"{flag(option.name)} has no effect here. {remedy}")

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Go through `past` from its first bar."""
        return self.refit(None, past, settings)

    def refit(self, earlier: Fit | None, past: History, settings: Settings) -> Fit:
        """The same as `fit`, which is quicker given an `earlier` one on the first bars of `past`."""
        require(len(past) >= 3, f"{len(past)} bars are too few to learn from. Give a longer file.")
        entries, clock = self.entries(past.assets), in_months(past.time, settings)
        if earlier and is_start_of(earlier, clock):
            process = Process.of(earlier, entries)
        else:
            process = Process.blank(entries, len(past))
        process.through(past, clock, settings)
        return process.fit(clock)

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """After the fit's last bar the pool goes on from where it stood. Before it, the fit's records stand."""
        process, end = self._process(fit, seen.assets), fit.tensors["end"]
        clock = in_months(seen.time, settings)
        new = int(min(clock.searchsorted(end[0]) + end[1], clock.searchsorted(end[0], "right")))
        goes_on, parts = np.array_equal(state.get("fit_end", ()), end), []

        def restart(tensors: Tensors) -> None:
            state.clear()
            state.update(tensors, fit_end=end)

        if start < new:
            if not goes_on:
                restart({name: one for name, one in process.state.items() if "record" in name.split("/")})
            parts.append(process.paper.advance(seen, clock, slice(start, new), settings, state, scoring=False))
        if new < len(seen):
            first = start if goes_on and start > new else new
            if first == new:
                restart(process.state)
            parts.append(process.paper.advance(seen, clock, slice(first, len(seen)), settings, state))
        positions = np.concatenate([part.positions for part in parts])[start - len(seen) :]
        is_order = np.concatenate([part.is_order for part in parts])
        # The first bar makes up for any orders before it, and an empty account takes up the position at once.
        is_order[-len(positions)] |= is_order[: -len(positions)].any(axis=0) | ~holding.any()
        return np.where(is_order[-len(positions) :], positions, np.nan)

    def remembers(self, fit: Fit) -> int:
        """The bars that its last position depends on. The built-in members go on from their state in the fit."""
        return REMEMBERED if fit.banded else NEVER

    def explain(self, fit: Fit, seen: Observations, settings: Settings, state: State) -> Breakdown:
        """Of the decision at the last bar of `seen`, which left `state`."""
        entries, clock = self.entries(seen.assets), in_months(seen.time, settings)
        process = Process.of(fit, entries)
        stakes, history = process.paper.stakes(state), process.stakes
        history = history[(clock[0] <= history[:, 0]) & (history[:, 0] < clock[-1])]
        bars = state["record/bars"] + state["record/pending"][-1, 0] - process.abstained
        return Breakdown(
            {name: entry.does for name, entry in entries.items()},
            np.append(clock.searchsorted(history[:, 0]), len(seen) - 1),
            np.vstack([history[:, 1:], stakes]),
            stakes[:, None] * state["positions"],
            state["record/growth"] / (bars.clip(min=1) * process.shared["conditions/bar"] / 12),
        )

    def entries(self, assets: int) -> dict[str, Entry]:
        """Its members for so many assets, by name."""
        suited = [name for name, entry in MEMBERS.items() if assets in entry.assets]
        unsuited = ", ".join(name for name in self.members if name in MEMBERS and name not in suited)
        require(
            not unsuited, f"--members names {unsuited}. For these {assets} assets, choose from: {', '.join(suited)}."
        )
        chosen = self.members or [name for name in suited if MEMBERS[name].is_default]
        entries = {name: MEMBERS[name] for name in suited if name in chosen}
        if "exact" in entries and self.network in ("mlp", "lstm"):
            from compoundrl.strategies.pool.exact_network import NetworkTilt  # only a network needs JAX

            entries["exact"] = entries["exact"]._replace(agent=TiltedPortfolio(NetworkTilt(self.network, self)))
        return entries

    def _process(self, fit: Fit, assets: int) -> "Process":
        return Process.of(fit, self.entries(assets))


@dataclass(frozen=True, kw_only=True)
class MixedPool(Pool):
    """A pool with the agents that its other `members` name."""

    others: Mapping[str, Entry] = field(default_factory=dict)

    def __post_init__(self) -> None:
        """Its options come from a `Pool`, which has checked them."""

    def entries(self, assets: int) -> dict[str, Entry]:
        """The built-in members first."""
        return super().entries(assets) | dict(self.others)


@dataclass
class Process:
    """How far a pool has come through a history. Its `fit` holds all of this, so that a refit can go on."""

    entries: Mapping[str, Entry]
    fits: dict[str, Fit]
    shared: Tensors
    state: State
    done: int
    """The bars that have been gone through."""
    due: NDArray
    """The bars after which each member learns next; and last, those after which `shared` is estimated anew."""
    abstained: NDArray
    """The bars that each member has let pass for want of a fit."""
    returns: NDArray
    stakes: NDArray
    """A row for each rebalance date: its time, and each member's stake."""
    paper_type: type[Paper] = field(default=Paper, kw_only=True)

    @classmethod
    def blank(cls, entries: Mapping[str, Entry], bars: int) -> Self:
        """Before the first of so many `bars`."""
        prior = np.array([entry.prior for entry in entries.values()])
        state, first = prefixed("record", vars(Record.blank(prior / prior.sum()))), min(FIRST_FIT, bars)
        due, abstained = np.full(len(prior) + 1, first), np.zeros(len(prior))
        return cls(entries, {}, {}, state, first, due, abstained, np.zeros(0), np.zeros((0, 1 + len(prior))))

    @classmethod
    def of(cls, fit: Fit, entries: Mapping[str, Entry]) -> Self:
        """As it stood at this `fit`. Members are stored by their place, since a name may be any text."""
        tensors, described = fit.tensors, fit.details.get("fits", {})
        fits = {
            name: Fit(tensors=under(f"learned/{place}", tensors), **described.get(name, {"model": name}))
            for place, (name, entry) in enumerate(entries.items())
            if isinstance(entry.agent, Member) or name in described
        }
        numbers = (tensors[name] for name in ("due", "abstained", "returns", "stakes"))
        return cls(entries, fits, under("shared", tensors), under("state", tensors), int(tensors["done"]), *numbers)

    @property
    def paper(self) -> Paper:
        """The members as they trade now."""
        return self.paper_type({name: entry.agent for name, entry in self.entries.items()}, self.fits, self.shared)

    def fit(self, clock: NDArray) -> Fit:
        """Of the bars at the times `clock`. Ticks may share a time, so the last is known by how many have it too."""
        tensors = {name: np.asarray(getattr(self, name)) for name in ("done", "due", "abstained", "returns", "stakes")}
        tensors |= {"end": np.array([clock[-1], len(clock) - clock.searchsorted(clock[-1])])}
        tensors |= prefixed("shared", self.shared) | prefixed("state", self.state)
        described, findings = {}, []
        for place, (name, entry) in enumerate(self.entries.items()):
            if not (fit := self.fits.get(name)):
                findings.append(f"The member {name} abstains: it has had too few bars to learn from or to warm up on.")
                continue
            tensors |= prefixed(f"learned/{place}", fit.tensors)
            findings += [f"The member {name}: {finding}" for finding in fit.findings]
            if not isinstance(entry.agent, Member):
                described[name] = {key: getattr(fit, key) for key in ("model", "findings", "details", "lasts")}
        stakes = dict(zip(self.entries, self.paper.stakes(self.state).tolist(), strict=True))
        return Fit(
            max(stakes, key=stakes.__getitem__),
            tensors,
            findings=findings,
            details={"stakes": stakes} | ({"fits": described} if described else {}),
            validation=self.returns if len(self.returns) > 1 else None,
            lasts=int(self.due.min()) - self.done,
            banded=all(isinstance(entry.agent, Member) for entry in self.entries.values()),
        )

    def through(self, past: History, clock: NDArray, settings: Settings) -> None:
        """Go on to the end of `past`, whose bars are at the times `clock`."""
        while True:
            if self.done == self.due.min():
                self._learn(past.settled(self.done - 1), clock[: self.done - 1], settings)
            if self.done == len(past):
                break
            self._trade(past, clock, slice(self.done, min(int(self.due.min()), len(past))), settings)
        for name in (name for name in self.entries if name not in self.fits):
            try:  # on these bars it would have had to work alone, so what stops it now is a fault
                _first_fit(self.entries[name].agent, past, settings)
            except InputError as error:
                raise InputError(f"In --members {name}: {error}") from error

    def _trade(self, past: History, clock: NDArray, bars: slice, settings: Settings) -> None:
        mix = self.paper.advance(past.observed(bars.stop), clock, bars, settings, self.state)
        dates = rebalance_bars(clock, bars, float(self.shared["conditions/period"]), opening=False)
        self.stakes = np.vstack([self.stakes, np.column_stack([clock[dates], mix.stakes[dates - bars.start]])])
        if len(self.stakes) > 2 * MOST_STAKES:
            times = np.linspace(self.stakes[0, 0], self.stakes[-1, 0], MOST_STAKES)
            self.stakes = self.stakes[np.unique(self.stakes[:, 0].searchsorted(times))]
        self.abstained = self.abstained + [len(mix.returns) * (name not in self.fits) for name in self.entries]
        self.done, self.returns = bars.stop, np.append(self.returns, mix.returns)[-MOST_RETURNS:]

    def _learn(self, past: History, clock: NDArray, settings: Settings) -> None:
        """Fit the members that are due. One that cannot be fitted yet is tried again with the built-in ones."""
        due, span = self.due.copy(), None
        if self.done == due[-1]:
            span = Span.to_learn(past, clock, settings)
            self.shared, due[-1] = span.tensors(), self.done + span.lasts
        for place, (name, entry) in enumerate(self.entries.items()):
            if self.done != due[place]:
                continue
            agent, learns = sharing(entry.agent, span), getattr(entry.agent, "learns", True)
            if name in self.fits or isinstance(agent, Member):
                self.fits[name] = fitted(agent, self.fits.get(name), past, settings)
            elif not learns or len(past) >= FEWEST_BARS:
                with suppress(Exception):  # too few bars can stop a user's code in any way
                    self.fits |= {name: fit} if (fit := _first_fit(agent, past, settings)) else {}
            if name not in self.fits:
                due[place] = due[-1]
            else:
                due[place] = self.done + (self.fits[name].lasts or int(self.done * (GROWTH - 1))) if learns else NEVER
        self.due = due


def _first_fit(agent: Agent, past: History, settings: Settings) -> Fit | None:
    """None while the agent is warming up."""
    last = len(past) - 1
    if hasattr(agent, "first_bar") and agent.first_bar(past.prices, settings, last) > last:
        return None
    return fitted(agent, None, past, settings)


def is_start_of(fit: Fit, clock: NDArray) -> bool:
    """Whether `fit` was of the first bars at the times `clock`."""
    done = int(fit.tensors["done"])
    return done <= len(clock) and clock[done - 1] == fit.tensors["end"][0]
