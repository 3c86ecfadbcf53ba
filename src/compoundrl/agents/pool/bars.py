"""Ways of going through the bars that keep memory small and results the same."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

CHUNK = 4096
"""Rows, bars times assets, that are worked on at a time."""
BLOCKS = 4
"""The stretches into which training bars are split, so that each can be forecast from the others."""


def chunk_bars(assets: int) -> int:
    """The bars in a chunk."""
    return max(CHUNK // assets, 32)


def held_out(bars: int, assets: int) -> Iterator[tuple[int, slice]]:
    """Chunks that cover the bars, each within one block, and that block's number."""
    size = chunk_bars(assets)
    for block in range(BLOCKS):
        stop = -(-bars * (block + 1) // BLOCKS)
        for start in range(-(-bars * block // BLOCKS), stop, size):
            yield block, slice(start, min(start + size, stop))


def sample(bars: int, assets: int, rows: int) -> NDArray[np.intp]:
    """Bars in order, spread at random but always alike, that make at most `rows` rows."""
    wanted = max(rows // assets, 256)
    return np.arange(bars) if bars <= wanted else np.sort(np.random.default_rng(0).choice(bars, wanted, replace=False))


def over_live(values: NDArray, live: NDArray[np.bool_]) -> NDArray:
    """The mean of `values`, (bars, assets, ...), over each bar's live assets. The asset axis stays."""
    if live.shape[1] == 1:
        return values
    shares = (live / np.maximum(live.sum(axis=1, keepdims=True), 1)).astype(values.dtype)
    return np.einsum("ba,ba...->b...", shares, values)[:, None]
