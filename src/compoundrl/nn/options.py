"""The options that every network has. Imports no JAX."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from compoundrl.settings.fields import check, check_positive, hold_to_annotations

Activation: TypeAlias = Literal["elu", "relu", "tanh"]


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    """A network's layers, and its step size."""

    widths: tuple[int, ...] = (16, 16)
    """Units in each hidden layer, as 32,16. In an LSTM the first layer is the memory."""
    activation: Activation = "elu"
    """The hidden layers' activation."""
    learning_rate: float | None = None
    """Adam's step size at the start. It falls to 0 by the last update. Default: 0.007; LSTM 0.004."""

    def __post_init__(self) -> None:
        hold_to_annotations(self)
        sound = bool(self.widths) and all(1 <= width <= 1024 for width in self.widths)
        check(self, "widths", sound, "each hidden layer a whole number of units from 1 to 1024")
        check_positive(self, learning_rate=10)
