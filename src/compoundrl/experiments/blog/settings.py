"""The settings of the blog's ablation."""

from dataclasses import dataclass

from compoundrl.core.objective import Reward
from compoundrl.nn.options import Activation, NetworkOptions
from compoundrl.settings.costs import Costs
from compoundrl.settings.fields import check_ranges, hold_to_annotations
from compoundrl.settings.study import SEEDS


@dataclass(frozen=True, kw_only=True)
class BlogSettings:
    """How the ablation runs, and its first set-up, which is the post's unless you change it."""

    seed: int = 0
    """The random seed, which also draws the simulated market. The same seed gives the same result."""
    seeds: int = 8
    """Number of traders trained for each variant."""
    episodes: int = 512
    """Episodes that each trader learns from, rounded up to a multiple of 64."""
    fee_bps: float = 0.0
    """Fee on each amount traded, in basis points. The post has none. A file's spread is always paid."""
    reward: Reward = "market-value"
    """The first set-up's reward."""
    activation: Activation = "elu"
    """The first set-up's activation."""
    widths: tuple[int, ...] = (32, 16)
    """Units in each of the first set-up's hidden layers, as 32,16."""
    learning_rate: float = 4e-5
    """The first set-up's RMSProp step size."""

    def __post_init__(self) -> None:
        hold_to_annotations(self)
        check_ranges(self, seed=SEEDS, seeds=(2, 64), episodes=(1, 10**6))
        Costs(fee_bps=self.fee_bps)
        NetworkOptions(widths=self.widths, learning_rate=self.learning_rate)
