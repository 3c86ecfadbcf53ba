"""Trading networks on position levels: each takes its likeliest move from the account's holding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.agents.deep.episodes import network_inputs
from compoundrl.agents.deep.levels import POLICY_OUTPUTS, Levels
from compoundrl.agents.deep.options import DeepOptions
from compoundrl.agents.deep.tensors import from_tensors
from compoundrl.core import books
from compoundrl.core.books import Values
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import Observations
from compoundrl.nn.compilation import compiled
from compoundrl.nn.networks import Architecture, Network, Outputs
from compoundrl.settings.study import Settings

CHUNK = 2048
"""Bars in a compiled call. Chunks start at multiples of it, so a bar's arithmetic is the same in any file."""


class Head(eqx.Module):
    """How an agent reads its network."""

    outputs: int = eqx.field(static=True)
    scores: Callable[[Levels, Outputs, Array, Array], Array] = eqx.field(static=True)
    """From levels, outputs, fees and the unit of reward: every move's score, (to, from, bars, episodes)."""


def _logits(levels: Levels, outputs: Outputs, _fee: Array, _volatility: Array) -> Array:
    return levels.scores(outputs, levels.every(3))


POLICY = Head(POLICY_OUTPUTS, _logits)


def architecture_of(options: DeepOptions, inputs: int, head: Head) -> Architecture:
    """The network that `options` ask for."""
    kind = "mlp" if options.network == "auto" else options.network
    return Architecture(kind, inputs, options.widths, head.outputs, options.activation)


def _at_best(scores: Array, values: Array) -> Array:
    """The entry of `values` at which `scores` is highest, along the first axis; the first of equals."""
    # Spelled out over the few levels, this compiles to one pass; an argmax and a gather do not.
    highest, found = scores[0], values[0]
    for score, value in zip(scores[1:], values[1:], strict=True):
        highest, found = jnp.maximum(score, highest), jnp.where(score > highest, value, found)
    return found


@dataclass(frozen=True)
class LevelPolicy:
    """The seeds' networks, with all that they need to decide."""

    networks: Sequence[Network]
    head: Head
    levels: Levels
    scaler: Scaler
    volatility: np.float32
    window: int

    @classmethod
    def restore(cls, fit: Fit, head: Head, options: DeepOptions, settings: Settings) -> Self:
        """The policy that `fit` stored."""
        scaler = Scaler.restore(fit.tensors)
        like = architecture_of(options, len(scaler.mean), head).skeleton
        volatility = np.float32(fit.tensors["volatility"][0])
        levels = replace(Levels.of(settings, options.levels), band=np.float32(fit.tensors["band"][0]))
        return cls(from_tensors(like, fit.tensors), head, levels, scaler, volatility, options.window)

    @property
    def borders(self) -> NDArray[np.float64]:
        """The holdings at which the nearest level changes."""
        levels = np.asarray(self.levels.positions)
        return (levels[1:] + levels[:-1]) / 2

    def positions(self, seen: Observations, start: int, holding: float) -> NDArray[np.float64]:
        """The mean of the seeds' choices at each bar from `start` on, as a column."""
        borders = self.borders
        held, decided = int(np.searchsorted(borders, holding)), [np.empty(0)]
        for first, moves in self._moves(seen, start):
            following = slice(first + 1, first + 1 + len(moves))
            drift, filled = (np.resize(table[following], (len(moves), 1)) for table in (seen.since_fill, seen.filled))
            # The next bar's level from each of this bar's, so that the loop only looks numbers up.
            drifted = borders.searchsorted(books.drift(moves, drift, books.alone))
            path = []
            for onward in np.where(filled, drifted, np.arange(len(self.levels))).tolist():
                path.append(held)
                held = onward[held]
            decided.append(moves[np.arange(len(moves)), path])
        return np.concatenate(decided)[:, None]

    def _moves(self, seen: Observations, start: int) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Chunk by chunk from `start`: the first bar, and the mean move from each level, (bars, levels)."""
        # The last entry is for a network that has diverged, which stays in cash.
        positions = np.append(self.levels.positions, 0.0)
        for first in range(start - start % CHUNK, len(seen), CHUNK):
            bars = first + self._layout()
            known = np.clip(bars, 0, len(seen) - 1)
            inputs = network_inputs(seen.features, self.scaler, known) * (bars >= 0)[..., None]
            fee = seen.quoted_fee[:, 0][known].astype(np.float32)
            choices = [_choose(one, inputs, fee, self.head, self.levels, self.volatility) for one in self.networks]
            wanted = slice(max(start - first, 0), len(seen) - first)
            moves = np.clip(positions[np.stack(choices)[:, wanted]].mean(axis=0), positions[0], positions[-2])
            yield first + wanted.start, moves * seen.live[first : first + CHUNK][wanted]

    def _layout(self) -> NDArray[np.intp]:
        """A chunk's bars as episodes, (bars, episodes), each of which decides its last bars.

        An LSTM reads overlapping episodes as long as those it trained on. Left to run for longer, it can
        latch into a state that training never reached.
        """
        if self.networks[0].recurrent is None:
            return np.arange(CHUNK)[:, None]
        stride = 2 ** int(np.log2(self.window // 2))
        return np.arange(stride - self.window, stride)[:, None] + np.arange(0, CHUNK, stride)


@compiled
def _choose(network: Network, inputs: Values, fee: Values, head: Head, levels: Levels, volatility: Values) -> Array:
    """The level chosen at each bar of a chunk from each level, (bars, levels)."""
    decided = CHUNK // inputs.shape[1]
    outputs = network(inputs)[:, -decided:]
    chosen = _at_best(head.scores(levels, outputs, fee[-decided:], volatility), levels.every(4))
    chosen = jnp.where(jnp.isfinite(outputs).all(axis=0), chosen, len(levels))
    return chosen.T.reshape(CHUNK, -1).astype(jnp.int8)
