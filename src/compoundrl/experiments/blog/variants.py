"""The ladder from the post's trader to one that learns. Each rung changes one thing in an earlier one."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from compoundrl.core.objective import Reward
from compoundrl.experiments.blog.settings import BlogSettings
from compoundrl.nn.options import Activation

RISK_FREE_RATE = 0.024
EPISODE = 250
"""Bars in an episode."""


@dataclass(frozen=True)
class Rung:
    """A trader. The defaults are the post's."""

    name: str
    activation: Activation
    widths: tuple[int, ...]
    learning_rate: float
    reward: Reward
    parent: str | None = None
    """The rung that this one changes."""
    state: Literal["prices", "returns"] = "prices"
    network: Literal["mlp", "lstm"] = "mlp"
    discount: float | None = None
    """None is the post's, from the risk-free rate and the length of a bar."""
    rollouts: int = 1
    actions: Literal["units", "levels"] = "units"
    learner: Literal["reinforce", "exact", "dqn"] = "reinforce"

    def but(self, name: str, **change: Any) -> "Rung":
        """The rung called `name` that makes `change` to this one."""
        return replace(self, name=name, parent=self.name, **change)


def ladder(settings: BlogSettings) -> list[Rung]:
    """The first rung, three side steps that try the post's own findings on it, then the climb."""
    own = ("activation", "widths", "learning_rate", "reward")
    faithful = all(getattr(settings, name) == getattr(BlogSettings, name) for name in own)
    post = Rung("The post's set-up" if faithful else "Your set-up", *(getattr(settings, name) for name in own))
    hasty = post.but("Learning rate 0.1", learning_rate=0.1)
    aside = [
        hasty,
        hasty.but("ReLU at that rate", activation="relu"),
        post.but("A second layer of 3 units", widths=(*post.widths[:1], 3)),
    ]
    climb = [post]
    changes: dict[str, dict[str, Any]] = {
        "The compound reward": {"reward": "compound"},
        "Learning rate 0.001": {"learning_rate": 1e-3},
        "Returns in place of prices": {"state": "returns"},
        "An LSTM": {"network": "lstm"},
        "Discount 0.9": {"discount": 0.9},
        "A baseline": {"rollouts": 4},
        "Positions in place of units": {"actions": "levels"},
        "The exact gradient": {"learner": "exact"},
        "Double DQN, which has no LSTM": {"learner": "dqn", "network": "mlp"},
    }
    for name, change in changes.items():
        climb.append(climb[-1].but(name, **change))
    return [post, *aside, *climb[1:]]
