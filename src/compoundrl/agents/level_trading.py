"""Trading networks on position levels: each takes its likeliest move from the account's holding."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array
from numpy.typing import NDArray

from compoundrl.agents.agent import Fit
from compoundrl.agents.levels import POLICY_OUTPUTS, Levels
from compoundrl.agents.networks import Architecture, Memory, Network, Outputs
from compoundrl.agents.tensors import from_tensors
from compoundrl.core import books
from compoundrl.core.settings import Settings
from compoundrl.data.scaler import Scaler
from compoundrl.markets.history import Observations

CHUNK = 2048
"""Bars in a compiled call. Chunks start at multiples of it, so a bar's arithmetic is the same in any file."""


class Head(NamedTuple):
    """How an agent reads its network."""

    outputs: int
    scores: Callable[[Levels, Outputs, Array, Array], Array]
    """From levels, outputs, fees and the unit of reward: every move's score, (to, from, bars, episodes)."""


def _logits(levels: Levels, outputs: Outputs, _fee: Array, _volatility: Array) -> Array:
    return levels.scores(outputs, levels.every(3))


POLICY = Head(POLICY_OUTPUTS, _logits)


def architecture_of(settings: Settings, inputs: int, head: Head) -> Architecture:
    """The network that `settings` ask for."""
    kind = "mlp" if settings.network == "auto" else settings.network
    return Architecture(kind, inputs, settings.widths, head.outputs, settings.activation)


def at_best(scores: Array, values: Array) -> Array:
    """The entry of `values` at which `scores` is highest, along the first axis; the first of equals."""
    # Spelled out over the few levels, this compiles to one pass; an argmax and a gather do not.
    highest, found = scores[0], values[0]
    for score, value in zip(scores[1:], values[1:], strict=True):
        highest, found = jnp.maximum(score, highest), jnp.where(score > highest, value, found)
    return found


@dataclass(frozen=True)
class Trader:
    """The seeds' networks, with all that they need to decide."""

    networks: Sequence[Network]
    head: Head
    levels: Levels
    scaler: Scaler
    volatility: np.float32

    @classmethod
    def restore(cls, fit: Fit, head: Head, settings: Settings) -> Self:
        """The trader that `fit` stored."""
        scaler = Scaler.restore(fit.tensors)
        like = _shape_of(architecture_of(settings, len(scaler.mean), head))
        volatility = np.float32(fit.tensors["volatility"][0])
        levels = replace(Levels.of(settings), band=np.float32(fit.tensors["band"][0]))
        return cls(from_tensors(like, fit.tensors), head, levels, scaler, volatility)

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
            drift = np.zeros((len(moves), 1))
            following = seen.since_fill[first + 1 : first + 1 + len(moves)]
            drift[: len(following)] = following
            grown = books.growth(moves, drift, total=books.alone)
            path = []
            for onward in np.searchsorted(borders, books.drifted(moves, drift, grown)).tolist():
                path.append(held)
                held = onward[held]
            decided.append(moves[np.arange(len(moves)), path])
        return np.concatenate(decided)[:, None]

    def _moves(self, seen: Observations, start: int) -> Iterator[tuple[int, NDArray[np.float64]]]:
        """Chunk by chunk from `start`: the first bar, and the position chosen from each level, (bars, levels)."""
        remembers = self.networks[0].recurrent is not None
        memories = [network.blank(1) for network in self.networks]
        # The last entry is for a network that has diverged, which stays in cash.
        positions = np.append(self.levels.positions, 0.0)
        for first in range(0 if remembers else start - start % CHUNK, len(seen), CHUNK):
            chunk = seen.cut(slice(first, first + CHUNK))
            padding = ((0, CHUNK - len(chunk)), (0, 0))
            features = np.pad(self.scaler(chunk.features[np.arange(len(chunk))]), (*padding, (0, 0)))
            fee = np.pad(chunk.quoted_fee, padding).astype(np.float32)
            results = [
                _choose(network, memory, features, fee, self.head, self.levels, self.volatility)
                for network, memory in zip(self.networks, memories, strict=True)
            ]
            memories = [memory for _, memory in results]
            skipped = max(start - first, 0)
            if skipped < len(chunk):
                choices = np.stack([choice for choice, _ in results])[:, : len(chunk)]
                moves = np.clip(positions[choices].mean(axis=0), positions[0], positions[-2]) * chunk.live
                yield first + skipped, moves[skipped:]


def decide_on_levels(
    head: Head, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings
) -> NDArray:
    """`Agent.decide` for an agent with this `head`."""
    return Trader.restore(fit, head, settings).positions(seen, start, float(holding[0]))


def _shape_of(architecture: Architecture) -> Network:
    return jax.eval_shape(lambda: architecture.build(jax.random.key(0)))


@eqx.filter_jit
def _choose(
    network: Network,
    memory: Memory,
    features: Array,
    fee: Array,
    head: Head,
    levels: Levels,
    volatility: Array,
) -> tuple[Array, Memory]:
    outputs, memory, _ = network.run(features, memory)
    chosen = at_best(head.scores(levels, outputs, fee, volatility), levels.every(4))
    return jnp.where(jnp.isfinite(outputs).all(axis=0), chosen, len(levels))[..., 0].T.astype(
        jnp.int8
    ), memory
