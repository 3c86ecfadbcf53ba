"""What the deep agents take from the default agent's forecast: a bet to start from, and which patterns are chance.

A network fits whatever its training returns show. Where the whole gain lies in betting less in wild spells, one
chance pattern costs a third of it; and so does taking those spells' mean return from them alone.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History
from compoundrl.rl.prices.levels import count_inputs, network_inputs
from compoundrl.strategies.agent import Tensors, prefixed, restored
from compoundrl.strategies.pool.bars import chunks
from compoundrl.strategies.pool.forecaster import Forecaster
from compoundrl.strategies.pool.risk import Volatility

BARS_AN_INPUT = 10
"""With fewer, taking the chance patterns out would take a good part of the risk out too."""


@dataclass(frozen=True)
class KellyPrior:
    """One asset's drift in excess of cash, and its volatility's forecast. A new policy varies as Kelly's bet does."""

    volatility: Volatility
    drift: NDArray
    centre: NDArray
    """The mean of the outputs that make that bet, which is left for the network to learn. A policy that began at
    its limit would hardly try anything else."""

    def tensors(self) -> dict[str, NDArray]:
        return prefixed("prior/volatility", vars(self.volatility)) | prefixed(
            "prior", {"drift": self.drift, "centre": self.centre}
        )

    @classmethod
    def restore(cls, tensors: Tensors) -> Self | None:
        """None for a fit that has none, as those of release 0.3.0 do."""
        if "prior/drift" not in tensors:
            return None
        return cls(restored(Volatility, "prior/volatility", tensors), tensors["prior/drift"], tensors["prior/centre"])


def without_chance_patterns(training: History, forecaster: Forecaster) -> History:
    """One asset's `training`, whose returns follow each input, and the volatility, only as far as the forecast does.

    The forecast's errors are regressed on the inputs, and the fitted part is taken out: in proportion to each bar's
    variance, as chance put it in. What no linear regression sees is left for the network to find.
    """
    if len(training) < BARS_AN_INPUT * count_inputs(training):
        return training
    mean, volatility = forecaster(training.features, training.live)
    errors, sizes = (training.returns - mean) / volatility, volatility / volatility.mean()

    def design(bars: slice) -> NDArray:
        inputs = network_inputs(training.features, forecaster.scaler, np.arange(len(training))[bars, None])[:, 0]
        rows = np.hstack([inputs * sizes[bars], sizes[bars], np.ones_like(sizes[bars])])
        return rows * training.live[bars]

    parts = list(chunks(slice(0, len(training)), 1))
    sums = sum((rows := design(bars)).T @ np.hstack([rows, errors[bars]]) for bars in parts)
    weights = np.linalg.lstsq(sums[:, :-1], sums[:, -1:], rcond=1e-6)[0]  # type: ignore[index]
    return replace(
        training, returns=training.returns - volatility * np.vstack([design(one) @ weights for one in parts])
    )
