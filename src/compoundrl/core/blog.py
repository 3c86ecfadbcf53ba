"""The settings of the blog's ladder."""

from dataclasses import dataclass

from compoundrl.core.errors import require
from compoundrl.core.learning import Activation, Learning, Reward
from compoundrl.core.settings import Costs


@dataclass(frozen=True, kw_only=True)
class BlogSettings:
    """How the ladder runs, and its first rung, which is the post's unless you change it."""

    seed: int = 0
    """The random seed, which also draws the simulated market. The same seed gives the same result."""
    seeds: int = 8
    """Number of traders trained on each rung."""
    episodes: int = 512
    """Episodes that each trader learns from, rounded up to a multiple of 64."""
    fee_bps: float = 0.0
    """Fee on each amount traded, in basis points. The post has none. A file's spread is always paid."""
    reward: Reward = "market-value"
    """The first rung's reward."""
    activation: Activation = "elu"
    """The first rung's activation."""
    widths: tuple[int, ...] = (32, 16)
    """Units in each of the first rung's hidden layers, as --widths 32 --widths 16."""
    learning_rate: float = 4e-5
    """The first rung's RMSProp step size."""

    def __post_init__(self) -> None:
        Costs(fee_bps=self.fee_bps)
        Learning(
            reward=self.reward,
            activation=self.activation,
            widths=self.widths,
            learning_rate=self.learning_rate,
        )
        for name, count, least, most in (
            ("--seed", self.seed, 0, 2**32 - 1),
            ("--seeds", self.seeds, 2, 64),
            ("--episodes", self.episodes, 1, 10**6),
        ):
            require(least <= count <= most, f"{name} is {count}. Give a whole number from {least} to {most}.")
