"""The options of the neural learners on an environment. Each learner owns its own."""

from dataclasses import dataclass, replace
from typing import Self

from compoundrl.core.errors import require
from compoundrl.nn.options import Activation, NetworkOptions
from compoundrl.settings.fields import check, check_positive, check_ranges, typed

LARGEST_GROUP = 8
"""Of copies that meet the same luck. A larger one would leave a batch too little luck to average over."""
UPDATES = 64
"""A short run takes shorter rollouts, until it has this many updates."""


@dataclass(frozen=True, kw_only=True)
class LearnerOptions(NetworkOptions):
    """Of every learner."""

    widths: tuple[int, ...] = (32, 32)
    activation: Activation = "relu"
    learning_rate: float = 0.0015
    """The step size at the start. It falls to 0 by the last update, and is larger while gradients agree."""
    discount: float = 0.99
    """What a reward one step later is worth, as a fraction."""
    environments: int = 24
    """Copies of the environment that each seed plays at once."""
    rollout_steps: int = 16
    """Steps of each copy between updates. In a short run it is less, so that there are updates enough."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, discount=(0, 1), environments=(1, 16_384), rollout_steps=(1, 4096))
        check(self, "rollout_steps", self.batch_steps <= 2**20, "fewer, or fewer environments: a batch holds 1,048,576")

    @property
    def batch_steps(self) -> int:
        """The steps between updates."""
        return self.environments * self.rollout_steps

    def group(self, wanted: int) -> int:
        """How many copies meet the same luck: the nearest to `wanted` that fits, and rather more than fewer."""
        fitting = [size for size in range(1, LARGEST_GROUP + 1) if self._fits(size)]
        return next((size for size in fitting if size >= wanted), fitting[-1])

    def _fits(self, group: int) -> bool:
        return self.environments % group == 0

    def within(self, steps: int) -> tuple[Self, int]:
        """The options for a run of at most `steps`, and its number of updates."""
        steps = typed("steps", int(steps) if isinstance(steps, float) and steps % 1 == 0 else steps, int)
        options = self
        while options.rollout_steps % 16 == 0 and steps < UPDATES * options.batch_steps:
            options = replace(options, rollout_steps=options.rollout_steps // 2)
        require(steps >= options.batch_steps, f"steps is {steps}. Give at least a batch, {options.batch_steps}.")
        return options, steps // options.batch_steps


@dataclass(frozen=True, kw_only=True)
class ReinforceOptions(LearnerOptions):
    """REINFORCE with a learned baseline."""

    learning_rate: float = 0.003
    discount: float = 0.95
    entropy_bonus: float | None = None
    """Reward for each nat of entropy, in standard deviations of the advantage. It falls to 0 by the last update.
    Default: 0.03. Only discrete actions have one."""
    passes: int = 1
    """Epochs on each batch."""
    minibatches: int = 1
    """Parts that a batch is split into, with one step on each."""
    gae_lambda: float | None = 1.0
    """How far sampled rewards (1) are trusted over the critic (0)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, entropy_bonus=(0, 10), gae_lambda=(0, 1), passes=(1, 64), minibatches=(1, 1024))
        check(self, "minibatches", self._fits(1), f"a number that divides a batch's {self.batch_steps} steps")

    def _fits(self, group: int) -> bool:
        return super()._fits(group) and self.batch_steps % (group * self.minibatches) == 0

    @property
    def gradient_steps(self) -> int:
        """In an update."""
        return self.passes * self.minibatches

    @property
    def bonus(self) -> float:
        """The entropy bonus at the start."""
        return 0.03 if self.entropy_bonus is None else self.entropy_bonus


@dataclass(frozen=True, kw_only=True)
class PPOOptions(ReinforceOptions):
    """Proximal policy optimisation."""

    learning_rate: float = 0.0015
    discount: float = 0.999
    gae_lambda: float | None = None
    """Default: from 0.3 to 0.95, lower the noisier the rewards are."""
    passes: int = 1
    minibatches: int = 4
    clip: float = 0.3
    """The fraction by which an action's probability may change on one batch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_positive(self, clip=1)


@dataclass(frozen=True, kw_only=True)
class DQNOptions(LearnerOptions):
    """Double DQN."""

    learning_rate: float = 0.002
    gradient_steps: int = 12
    """In an update."""
    batch: int = 256
    """Transitions in a minibatch."""
    replay: int = 2**17
    """Transitions in the replay buffer."""
    epsilon: float = 0.1
    """The chance of a random action. It falls from 1 to this over the first third of training."""
    target_rate: float = 0.05
    """The share of the way that the target network moves to the learning one at each gradient step."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, gradient_steps=(1, 1024), batch=(1, 65_536), replay=(1, 10**8), epsilon=(0, 1))
        check_positive(self, target_rate=1)


@dataclass(frozen=True, kw_only=True)
class ExactOptions(LearnerOptions):
    """The gradient through the environment."""

    activation: Activation = "elu"
    learning_rate: float = 0.001
    discount: float = 0.999
    environments: int = 16
    gradient_steps = 1


AGENTS: dict[str, type[ReinforceOptions | DQNOptions | ExactOptions]] = {
    "ppo": PPOOptions,
    "reinforce": ReinforceOptions,
    "dqn": DQNOptions,
    "exact": ExactOptions,
}
