"""A network's forecast of what the linear one leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.pool.bars import BLOCKS, over_live

UNITS = 16


@dataclass(frozen=True)
class Nonlinear:
    """One small network for each held-out block, side by side in one hidden layer."""

    weight: NDArray[np.float32]
    """(features, networks × units)."""
    bias: NDArray[np.float32]
    output: NDArray[np.float32]
    offset: NDArray[np.float32]

    def __call__(self, inputs: Any) -> Any:
        """Each network's forecast, (rows, networks): on NumPy or on JAX."""
        drive = inputs @ self.weight + self.bias
        own_units = np.repeat(np.eye(BLOCKS, dtype=np.float32), UNITS, axis=0)
        return (drive * (drive > 0)) @ (self.output[:, None] * own_units) + self.offset


def network_inputs(scores: NDArray, live: NDArray[np.bool_]) -> NDArray:
    """Rows for the network: each asset's features and, among several, how they stand against the others'."""
    if live.shape[1] > 1:
        scores = np.concatenate([scores, scores - over_live(scores, live)], axis=-1)
    return scores.reshape(live.size, -1)
