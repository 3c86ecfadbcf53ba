"""The settings of the agents that learn on position levels."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from compoundrl.core.objective import Reward
from compoundrl.settings.fields import check, check_positive, check_ranges, hold_to_annotations

Activation: TypeAlias = Literal["elu", "relu", "tanh"]


@dataclass(frozen=True, kw_only=True)
class Learning:
    """How a named agent or network learns."""

    reward: Reward | None = None
    """What reinforce and ppo are paid for each bar, in place of the objective. Default: the objective."""
    widths: tuple[int, ...] = (16, 16)
    """Units in each hidden layer, as --widths 32 --widths 16. In an LSTM the first layer is the memory."""
    activation: Activation = "elu"
    """The hidden layers' activation."""
    levels: int | None = None
    """Number of positions to choose from, the limits and 0 among them. Default: 11, or 15 with --short."""
    learning_rate: float | None = None
    """Adam's step size at the start. It falls to 0 by the last update. Default: 0.007; LSTM 0.004."""
    updates: int | None = None
    """Batches that each seed learns from, rounded up to a multiple of 32. Default: 96 to 384, by the data."""
    window: int = 128
    """Consecutive bars in a training episode, and the most that an LSTM remembers."""
    batch: int = 16
    """Episodes in a batch."""
    sparsity: float = 2.25
    """Standard errors of evidence that a feature needs to keep its weights. 0 keeps every feature."""
    weight_decay: float = 0.3
    """The share of each weight that an update removes, as a multiple of the step size."""
    validation_share: float = 0.1
    """The share, up to 0.5, of each fold's newest training bars that is held out to check the fit."""
    entropy_bonus: float = 0.003
    """Reward for each nat of a policy's entropy, in standard deviations of a bar's return."""
    discount: float = 0.95
    """What a reward one bar later is worth to reinforce, ppo, dqn and q, as a fraction. Default: 0.95; q 0.999."""
    rollouts: int = 4
    """Times that reinforce and ppo play each episode. The other plays are each one's baseline."""
    passes: int = 2
    """Times that ppo goes over each batch."""
    minibatches: int = 1
    """Parts that ppo splits a batch's episodes into, with one step on each."""
    clip: float = 0.2
    """The fraction by which ppo lets an action's probability change on one batch."""
    gae_lambda: float = 0.95
    """How far ppo trusts sampled rewards (1) over its critic (0)."""
    target_rate: float = 0.1
    """The share of the way that dqn's target network moves to the learning one at each update."""

    def __post_init__(self) -> None:
        """Refuse values that cannot work."""
        hold_to_annotations(self)
        sound = bool(self.widths) and all(1 <= width <= 1024 for width in self.widths)
        check(self, "widths", sound, "each hidden layer a whole number of units from 1 to 1024")
        check_ranges(self, levels=(2, 101), updates=(1, 10**7), window=(2, 2048), batch=(1, 1024))
        check_ranges(self, rollouts=(1, 64), passes=(1, 32), minibatches=(1, 1024))
        check_ranges(self, weight_decay=(0, 1), sparsity=(0, 100), entropy_bonus=(0, 10))
        check_ranges(self, discount=(0, 1), gae_lambda=(0, 1))
        check_positive(self, learning_rate=10, validation_share=0.5, clip=1, target_rate=1)
        divides = self.batch % self.minibatches == 0
        check(self, "minibatches", divides, f"a number that divides --batch, which is {self.batch}")
