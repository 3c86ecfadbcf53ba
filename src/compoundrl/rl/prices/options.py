"""The options that the deep agents share, and the position levels that they give. Imports no JAX."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from compoundrl.books.history import History
from compoundrl.books.venue import Venue
from compoundrl.core.errors import require
from compoundrl.core.objective import Reward
from compoundrl.nn.options import NetworkOptions
from compoundrl.settings.fields import check_positive, check_ranges
from compoundrl.settings.study import Settings

MOST_LOST = 0.95
"""The share of equity that an agent's largest position may lose on the worst bar of its past."""


@dataclass(frozen=True, kw_only=True)
class DeepOptions(NetworkOptions):
    """Of every agent that learns a network on position levels."""

    network: Literal["auto", "linear", "mlp", "lstm"] = "auto"
    """The policy's form. `auto` is `mlp`."""
    reward: Reward | None = None
    """What is paid for each bar, in place of the objective. Default: the objective."""
    levels: int | None = None
    """Number of positions to choose from, the limits and 0 among them. Default: 11, or 15 with --short."""
    updates: int | None = None
    """Batches that each seed learns from, rounded up to a multiple of 8. Default: 96 to 384, by the data."""
    window: int = 128
    """Consecutive bars in a training episode, and the most that an LSTM remembers."""
    batch: int = 16
    """Episodes in a batch. A portfolio of more than four assets has fewer, in proportion."""
    sparsity: float = 2.25
    """Standard errors of evidence that a feature needs to keep its weights. 0 keeps every feature."""
    weight_decay: float = 0.3
    """The share of each weight that an update removes, as a multiple of the step size."""
    validation_share: float = 0.1
    """The share, up to 0.5, of each fold's newest training bars that is held out to check the fit."""
    passes = minibatches = 1
    """Options of PPO alone. Every other agent takes one step on a batch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, levels=(2, 101), updates=(1, 10**7), window=(2, 2048), batch=(1, 1024))
        check_ranges(self, weight_decay=(0, 1), sparsity=(0, 100))
        check_positive(self, validation_share=0.5)

    def tried(self, levels: int) -> int:
        """From how many holdings training scores each bar's moves."""
        return levels


@dataclass(frozen=True, kw_only=True)
class PolicyOptions(DeepOptions):
    """Of the policy gradients."""

    entropy_bonus: float = 0.003
    """Reward for each nat of a policy's entropy, in standard deviations of a bar's return."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, entropy_bonus=(0, 10))


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(PolicyOptions):
    """Of the policy gradients that sample their actions."""

    discount: float = 0.95
    """What a reward one bar later is worth, as a fraction."""
    rollouts: int = 4
    """Rollouts of each episode. The others are each one's baseline."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, discount=(0, 1), rollouts=(1, 64))

    def tried(self, levels: int) -> int:
        return self.rollouts


def survivable(past: History, settings: Settings, highest: float) -> NDArray[np.float64]:
    """The shares of the short and of the long levels, up to `highest`, that no bar of `past` would have ruined.

    Ruin is worse than any gain, but in training it has a finite reward, which enough gains outweigh.
    """
    if not settings.may_borrow or settings.objective == "simple":
        return np.ones(2)
    venue = Venue.of(past.prices, settings)
    within = [prices / venue.path[:-1] - 1 for prices in venue.extremes() or ()]
    moves = np.nan_to_num(np.vstack([table * past.live[: len(table)] for table in (past.returns, *within)]))
    # The worst portfolio fills the gross limit with the assets that moved most against it.
    weights = np.diff(np.minimum(highest * np.arange(past.assets + 1), settings.gross_limit))[::-1]
    losses = [(np.sort(side.clip(min=0), axis=1) @ weights).max() for side in (moves * settings.short, -moves)]
    return MOST_LOST / np.maximum(losses, MOST_LOST)


def level_positions(settings: Settings, count: int | None = None, shares: ArrayLike = (1, 1)) -> NDArray[np.float64]:
    """Levels between the `survivable` shares of the limits, lowest first.

    With leverage they crowd towards 0, where most Kelly bets are.
    """
    count = count or (15 if settings.short else 11)
    require(
        count % 2 or not settings.short,
        f"--levels is {count}. With --short give an odd number, so that 0 is among the levels.",
    )
    steps = np.arange(-(count // 2), count // 2 + 1) if settings.short else np.arange(count)
    places = steps / steps[-1]
    return settings.highest * places * max(settings.highest, 1.0) ** (np.abs(places) - 1) * np.take(shares, steps > 0)
