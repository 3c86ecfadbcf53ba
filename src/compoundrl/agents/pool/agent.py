"""The default agent. It is one process from the first bar on: refit on a fixed schedule, and walk on paper between.

So every member's record is out of sample, and a fit on a longer file goes on from where a shorter one's stopped.
"""

from dataclasses import dataclass, fields
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import Breakdown, Fit, State
from compoundrl.agents.pool.member import Member, Span
from compoundrl.agents.pool.members import SEATS
from compoundrl.agents.pool.members.exact import Exact
from compoundrl.agents.pool.progress import Progress
from compoundrl.agents.pool.walk import Walk
from compoundrl.agents.rules.lookback import in_months
from compoundrl.agents.tensors import under
from compoundrl.core.errors import require
from compoundrl.markets.history import History, Observations
from compoundrl.nn.options import NetworkOptions
from compoundrl.settings.fields import check, flag
from compoundrl.settings.study import Settings


@dataclass(frozen=True, kw_only=True)
class Pool(NetworkOptions):
    """A pool of policies, each staked by what it has compounded after costs."""

    members: tuple[str, ...] = ()
    """Some of constant, volatility, risk-parity, trend, momentum, exact, forecast, pairs. Default: all that suit."""
    network: Literal["auto", "linear", "mlp", "lstm"] = "auto"
    """The form of the member `exact`. `auto` is linear, which takes none of a network's options."""

    def __post_init__(self) -> None:
        super().__post_init__()
        offered = [name for name, seat in SEATS.items() if seat.assets]
        check(self, "members", set(self.members) <= set(offered), f"some of {', '.join(offered)}")
        for option in fields(NetworkOptions) if self.network in ("auto", "linear") else ():
            remedy = "Leave it out, or give --network mlp or lstm."
            require(getattr(self, option.name) == option.default, f"{flag(option.name)} has no effect here. {remedy}")

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Go through `past` from its first bar."""
        return self.refit(None, past, settings)

    def refit(self, earlier: Fit | None, past: History, settings: Settings) -> Fit:
        """The same as `fit`, which is quicker given an `earlier` one on the first bars of `past`."""
        require(len(past) >= 3, f"{len(past)} bars are too few to learn from. Give a longer file.")
        members, clock = self._members(self._names(past.assets)), in_months(past.time, settings)
        progress = earlier and Progress.resumed(earlier.tensors, clock)
        progress = progress or Progress.blank(
            np.array([SEATS[name].first_stake(settings) for name in members]), len(past)
        )
        progress.through(members, past, clock, settings)
        stakes = dict(zip(members, Walk(members, progress.learned).stakes(progress.state).tolist(), strict=True))
        return Fit(
            max(stakes, key=stakes.__getitem__),
            progress.tensors(clock),
            details={"stakes": stakes},
            validation=progress.returns if len(progress.returns) > 1 else None,
            lasts=progress.due - progress.done,
        )

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """After the fit's last bar the pool goes on from where it stood. Before it, the fit's stakes are held."""
        members, learned = self._members(list(fit.details["stakes"])), under("learned", fit.tensors)
        clock, end = in_months(seen.time, settings), fit.tensors["end"]
        new, goes_on, positions = Progress.first_new(end, clock), np.array_equal(state.get("end", ()), end), []

        def walk(first: int, stop: int, afresh: bool) -> None:
            if afresh:
                state.clear()
                saved = under("state", fit.tensors)
                state.update(
                    {name: saved[name] for name in saved if first == new or name.startswith("record/")}, end=end
                )
            span = Span.of(learned, seen, clock, slice(first, stop), settings, holding)
            positions.append(Walk(members, learned, scoring=first >= new)(span, state).positions)

        if start < new:
            walk(start, new, afresh=not goes_on)
        if new < len(seen):
            first = start if goes_on and start > new else new
            walk(first, len(seen), afresh=first == new)
        return np.concatenate(positions)[start - len(seen) :]

    def explain(self, fit: Fit, seen: Observations, settings: Settings, state: State) -> Breakdown:
        """Of the decision at the last bar of `seen`, which left `state`."""
        names, clock = list(fit.details["stakes"]), in_months(seen.time, settings)
        stakes = Walk(self._members(names), under("learned", fit.tensors)).stakes(state)
        years = (state["record/bars"] + state["record/pending"][-1, 0]) * fit.tensors["learned/terms/bar"] / 12
        history = fit.tensors["stakes"]
        history = history[(clock[0] <= history[:, 0]) & (history[:, 0] < clock[-1])]
        return Breakdown(
            {name: SEATS[name].does for name in names},
            np.append(clock.searchsorted(history[:, 0]), len(seen) - 1),
            np.vstack([history[:, 1:], stakes]),
            stakes[:, None] * state["orders"],
            state["record/growth"] / (years or np.nan),
        )

    def _names(self, assets: int) -> list[str]:
        suited = [name for name, seat in SEATS.items() if assets in seat.assets]
        unsuited = ", ".join(name for name in self.members if name not in suited)
        require(
            not unsuited, f"--members names {unsuited}. For these {assets} assets, choose from: {', '.join(suited)}."
        )
        return [name for name in suited if name in (self.members or suited)]

    def _members(self, names: list[str]) -> dict[str, Member]:
        members = {name: SEATS[name].member for name in names}
        if "exact" in members and self.network in ("mlp", "lstm"):
            from compoundrl.agents.pool.members.exact_network import NetworkTilt  # only a network needs JAX

            members["exact"] = Exact(NetworkTilt(self.network, self))
        return members
