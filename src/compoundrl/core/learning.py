"""The settings of the agents that learn on position levels."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

from compoundrl.core.errors import require

Activation: TypeAlias = Literal["elu", "relu", "tanh"]
Reward: TypeAlias = Literal["market-value", "value-change", "simple", "compound", "differential-sharpe"]

_COUNTS = {
    "levels": (2, 101),
    "updates": (1, 10**7),
    "window": (2, 2048),
    "batch": (1, 1024),
    "rollouts": (1, 64),
    "passes": (1, 32),
    "minibatches": (1, 1024),
}
_RANGES = {
    "weight_decay": (0, 1),
    "sparsity": (0, 100),
    "entropy_bonus": (0, 10),
    "discount": (0, 1),
    "gae_lambda": (0, 1),
}
_FRACTIONS = {"learning_rate": 10, "validation_share": 0.5, "clip": 1, "target_rate": 1}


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
    """What a reward one bar later is worth to reinforce, ppo and dqn, as a fraction."""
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
        object.__setattr__(self, "widths", tuple(self.widths))  # JSON gives a list back
        require(
            self.widths and all(isinstance(width, int) and 1 <= width <= 1024 for width in self.widths),
            f"--widths is {self.widths}. Give each hidden layer a whole number of units from 1 to 1024.",
        )
        for name, (least, most) in _COUNTS.items():
            value = getattr(self, name)
            whole = value is None or (isinstance(value, int) and least <= value <= most)
            self._check(name, whole, f"a whole number from {least} to {most}")
        for name, (least, most) in _RANGES.items():
            self._check(name, least <= getattr(self, name) <= most, f"a number from {least} to {most}")
        for name, limit in _FRACTIONS.items():
            value = getattr(self, name)
            self._check(name, value is None or 0 < value <= limit, f"more than 0, up to {limit}")
        for name, choices in (("activation", get_args(Activation)), ("reward", get_args(Reward))):
            known = getattr(self, name) in choices or (name == "reward" and self.reward is None)
            self._check(name, known, f"one of {', '.join(choices)}")
        divides = self.batch % self.minibatches == 0
        self._check("minibatches", divides, f"a number that divides --batch, which is {self.batch}")

    def _check(self, name: str, sound: bool, remedy: str) -> None:
        require(sound, f"--{name.replace('_', '-')} is {getattr(self, name)}. Give {remedy}.")
