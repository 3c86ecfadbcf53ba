"""Trading the bands: the seeds' corrections are averaged, and one account follows the result."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import BY_SEED
from compoundrl.agents.pool.allocation import Terms, follow
from compoundrl.agents.pool.band import Band, Network, Outlook, Scales, band_inputs, band_of, corrections
from compoundrl.agents.pool.bars import chunk_bars
from compoundrl.markets.history import Observations
from compoundrl.nn.compilation import compiled
from compoundrl.nn.pytrees import stacked, unstacked
from compoundrl.progress import checkpoint

_follow = compiled(follow)


@compiled
def _bands(networks: list[Network], outlook: Outlook, scales: Scales) -> Band:
    inputs = band_inputs(outlook, scales)
    return band_of(outlook, scales, sum(corrections(network, inputs) for network in networks) / len(networks))


@dataclass(frozen=True)
class Trader:
    """Trained bands."""

    networks: list[Network]
    scales: Scales
    terms: Terms

    def trade(
        self,
        outlook_at: Callable[[NDArray[np.intp]], Outlook],
        seen: Observations,
        start: int,
        holding: NDArray,
    ) -> NDArray:
        """Positions from bar `start` on.

        The last chunk is padded, so each bar meets the same arithmetic wherever the file ends, and a file of
        another length compiles nothing.
        """
        size, last = chunk_bars(seen.assets), len(seen) - 1
        held, positions = holding.astype(np.float32), []
        for first in range(start, len(seen), size):
            checkpoint(0.0)
            bars = np.arange(first, first + size + 1).clip(max=last)
            outlook, moves = outlook_at(bars[:-1]), seen.since_fill[bars[1:]].astype(np.float32)
            bands = _bands(self.networks, outlook, self.scales)
            held, trades = _follow(held, bands, outlook.live, moves, self.terms)
            positions.append(trades.positions)
        return np.concatenate(positions)[: len(seen) - start].astype(np.float64)

    def tensors(self) -> dict[str, NDArray]:
        """The trader as a fit stores it."""
        networks = {BY_SEED + name: tensor for name, tensor in stacked(self.networks).items()}
        return networks | {"scales": np.array(self.scales), "terms": np.array(self.terms)}

    @classmethod
    def restore(cls, tensors: Mapping[str, NDArray]) -> Self:
        """The trader that `tensors` stored."""
        seeds = {name.removeprefix(BY_SEED): tensor for name, tensor in tensors.items() if name.startswith(BY_SEED)}
        return cls(unstacked(seeds), Scales(*tensors["scales"]), Terms(*tensors["terms"]))
