"""What an agent is: a way to fit on the past, and a way to decide with that fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Protocol, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.settings.study import Settings

State: TypeAlias = dict[str, NDArray]
"""What an agent carries from one call of `decide` to the next."""
Tensors: TypeAlias = Mapping[str, NDArray]
"""The parts of a fit or of a state, kept flat under names such as `forecast/drift`."""
Part = TypeVar("Part")
BY_SEED = "seeds/"
"""A tensor whose name starts with this has one entry per seed on its first axis. The report shows each alone."""


@dataclass(frozen=True)
class Fit:
    """All that an agent learned, as arrays and JSON, so that any fit can be saved, resumed and sent."""

    model: str
    """What trades, in a word or two."""
    tensors: dict[str, NDArray] = field(default_factory=dict)
    curves: dict[str, list[float]] = field(default_factory=dict)
    """Training diagnostics by name, one value per round of training, averaged over the seeds."""
    findings: list[str] = field(default_factory=list)
    """What went wrong in training, as sentences."""
    details: dict[str, Any] = field(default_factory=dict)
    """Anything else for the record, as JSON."""
    validation: NDArray[np.float64] | None = None
    """Net returns on bars that were held out of training. They size the bet under a drawdown limit."""
    seed_curves: dict[str, list[list[float]]] = field(default_factory=dict)
    """`curves` before they were averaged, a list for each seed; and as `step`, the updates made by each point."""
    lasts: int | None = None
    """The new bars after which an agent that has a `refit` is due for it."""
    banded: bool = False
    """Whether its positions are targets for all assets at every bar, to be traded only outside the no-trade band."""

    @property
    def seeds(self) -> int:
        """How many seeds the fit combines; 0 if it does not depend on a seed."""
        return next((len(tensor) for name, tensor in self.tensors.items() if name.startswith(BY_SEED)), 0)

    def alone(self, seed: int) -> Self:
        """The fit as if only one seed had been trained."""
        kept = {name: t[seed : seed + 1] if name.startswith(BY_SEED) else t for name, t in self.tensors.items()}
        return replace(self, tensors=kept)


@dataclass(frozen=True)
class SignalRecord:
    """What one of the user's columns has foretold, out of sample."""

    correlation: float
    """With the next return in volatilities, apart from what all assets share."""
    t_statistic: float
    half_life: float
    """In bars."""
    growth: float
    """What it added a year on paper, after its share of the costs."""
    expected: NDArray[np.float64]
    """The return a bar that it now expects of each asset, over a holding."""


@dataclass(frozen=True)
class Breakdown:
    """An agent's last decision, by member."""

    members: dict[str, str]
    """What each does, in a trader's words."""
    bars: NDArray[np.intp]
    """Those of `seen` at which the stakes are given."""
    stakes: NDArray[np.float64]
    """(bars, members), each row summing to 1. The last is at the last bar."""
    positions: NDArray[np.float64]
    """(members, assets): each one's part of the last decision."""
    growth: NDArray[np.float64]
    """Each one's log growth a year on paper, after costs and out of sample."""
    signals: Mapping[str, SignalRecord] = field(default_factory=dict)
    """The columns whose expected returns are added to the members' positions."""


class Agent(Protocol):
    """An object with these two methods, which may run in several threads.

    If it is a dataclass, its fields are its options: the command line, TOML, help and the record derive from them.
    It may name, as `ignores`, the options of a study that mean nothing to it. A rule that fits nothing
    says `learns = False`: it is then judged on the whole file, and may be given no features. With
    `first_bar(prices, settings, least)` it names the first bar, from `least` on, at which it can decide.

    One that learns in turn has `refit(earlier, past, settings)`, which is called when the fit before it has lasted
    its time, or else once a fold. If it says `keeps_schedule = True`, that is also called where a fold or the file
    ends. One that has members may have `explain(fit, seen, settings, state)`, which gives a `Breakdown`.
    One that by construction shows its policy a bar at a time says `is_causal = True`, and is not tested for that.
    """

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """Learn from `past`, all of which may be used. Raise `InputError` for settings it cannot serve.

        Call `progress.checkpoint` between the stretches of a long fit, or Ctrl-C has to wait for its end.
        """

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """Positions, (bars, assets), for the bars of `seen` from `start` on. NaN places no order.

        `holding`, (assets,), is the account at the close of bar `start`. A bar's decision may use the bars up
        to its own, those before `start` included, and never a later one. `state` is as the call that decided
        bar `start` − 1 left it, or empty; change it in place.
        """


def fitted(agent: Agent, earlier: Fit | None, past: History, settings: Settings) -> Fit:
    """The agent's fit on `past`, which goes on from an `earlier` one if it can."""
    if not hasattr(agent, "refit"):
        return replace(agent.fit(past, settings, settings.seed), lasts=None)
    return agent.refit(earlier, past, settings) if earlier else agent.fit(past, settings, settings.seed)


def under(prefix: str, tensors: Tensors) -> dict[str, NDArray]:
    """The tensors whose names start with `prefix` and a slash, by the rest of their names."""
    start, length = prefix + "/", len(prefix) + 1
    return {name[length:]: tensor for name, tensor in tensors.items() if name[:length] == start}


def prefixed(prefix: str, tensors: Tensors) -> dict[str, NDArray]:
    """The inverse of `under`."""
    return {f"{prefix}/{name}": np.asarray(tensor) for name, tensor in tensors.items()}


def restored(kind: type[Part], prefix: str, tensors: Tensors) -> Part:
    """The dataclass of arrays that `prefixed(prefix, vars(part))` stored."""
    return kind(*(tensors[f"{prefix}/{field.name}"] for field in fields(kind)))  # type: ignore[arg-type]
