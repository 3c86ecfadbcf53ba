"""Trading networks on position levels, each taking its likeliest move from the holding; and storing them in a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from compoundrl.books.history import Observations
from compoundrl.core import books
from compoundrl.core.books import Values
from compoundrl.data.features import Scaler
from compoundrl.nn.compilation import compiled, stacked, unstacked
from compoundrl.nn.networks import Architecture, Network, Outputs
from compoundrl.rl.prices.levels import POLICY_OUTPUTS, Levels, network_inputs
from compoundrl.rl.prices.options import DeepOptions
from compoundrl.rl.prices.prior import KellyPrior
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import BY_SEED, Fit

CHUNK = 2048
"""Bars in a compiled call. Chunks start at multiples of it, so a bar's arithmetic is the same in any file."""


class Head(eqx.Module):
    """How an agent reads its network."""

    outputs: int = eqx.field(static=True)
    scores: Callable[[Levels, Outputs, Array, Array], Array] = eqx.field(static=True)
    """From levels, outputs, fees and the unit of reward: every move's score, (to, from, bars, episodes)."""
    betting: Callable[[Levels, NDArray, NDArray, float], list[NDArray]] = eqx.field(static=True)
    """From levels, a return's mean and variance, and the unit of reward: the first outputs that make Kelly's bet."""


def _logits(levels: Levels, outputs: Outputs, _fee: Array, _volatility: Array) -> Array:
    return levels.scores(outputs, levels.every(3))


POLICY = Head(POLICY_OUTPUTS, _logits, lambda levels, mean, variance, _: [levels.aiming_at(mean / variance)])


def architecture_of(options: DeepOptions, inputs: int, head: Head) -> Architecture:
    """The network that `options` ask for."""
    kind = "mlp" if options.network == "auto" else options.network
    return Architecture(kind, inputs, options.widths, head.outputs, options.activation)


@dataclass(frozen=True)
class LevelPolicy:
    """The seeds' networks, with all that they need to decide."""

    networks: Sequence[Network]
    head: Head
    levels: Levels
    scaler: Scaler
    volatility: np.float32
    window: int
    prior: KellyPrior | None = None

    @classmethod
    def restore(cls, fit: Fit, head: Head, options: DeepOptions, settings: Settings, assets: int = 1) -> Self:
        """The policy that `fit` stored."""
        scaler = Scaler.restore(fit.tensors)
        like = architecture_of(options, fit.tensors["seeds/layers/0/weight"].shape[1], head).skeleton
        volatility = np.float32(fit.tensors["volatility"][0])
        levels = Levels.of(settings, options.levels, 0.0, assets, fit.tensors.get("survivable", (1, 1)))
        levels = replace(levels, band=np.float32(fit.tensors["band"][0]))
        networks, prior = from_tensors(like, fit.tensors), KellyPrior.restore(fit.tensors)
        return cls(networks, head, levels, scaler, volatility, options.window, prior)

    def offsets(self, scores: NDArray) -> NDArray[np.float32]:
        """The outputs that the network corrects, on a last axis, from inputs that begin with the features' `scores`."""
        if self.prior is None:
            return np.empty((*scores.shape[:-1], 0), np.float32)
        # In float64, where how a product is summed, which depends on the number of bars, changes no order.
        variance = self.prior.volatility(scores[..., : len(self.scaler.mean)].astype(float)) ** 2
        outputs = self.head.betting(self.levels, self.prior.drift, variance, float(self.volatility))
        return (np.stack(np.broadcast_arrays(*outputs), axis=-1) - self.prior.centre).astype(np.float32)

    def positions(self, seen: Observations, start: int, holding: Values) -> NDArray[np.float64]:
        """The mean of the seeds' choices at each bar from `start` on, (bars, assets)."""
        held, decided = np.zeros(seen.assets) + holding, [np.empty((0, seen.assets))]
        for first in range(start - start % CHUNK, len(seen), CHUNK):
            following = np.minimum(first + 1 + np.arange(CHUNK), len(seen) - 1)
            filled = seen.filled[following] & (first + np.arange(CHUNK) >= start)[:, None]
            held, positions = _walk(self.levels, held, self._moves(seen, first), seen.since_fill[following], filled)
            decided.append(np.asarray(positions)[max(start - first, 0) : len(seen) - first])
        return np.concatenate(decided)

    def _moves(self, seen: Observations, first: int) -> NDArray[np.float64]:
        """In the chunk from `first`: the seeds' mean move from each level, (bars, assets, levels)."""
        # The last entry is for a network that has diverged, which stays in cash.
        positions, bars = np.append(self.levels.positions, 0.0), first + self._layout()
        known = np.clip(bars, 0, len(seen) - 1)
        inputs = network_inputs(seen.features, self.scaler, known).reshape(*bars.shape, seen.assets, -1)
        inputs = np.concatenate([inputs, self.offsets(inputs)], axis=-1)
        inputs *= (bars >= 0)[..., None, None]
        fee = seen.quoted_fee[known].astype(np.float32)
        choices = np.array(
            [_choose(one, inputs, fee, self.head, self.levels, self.volatility) for one in self.networks]
        )
        live = seen.live[np.minimum(first + np.arange(CHUNK), len(seen) - 1)]
        return np.clip(positions[choices].mean(axis=0), positions[0], positions[-2]) * live[..., None]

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
    """The level chosen at each bar of a chunk from each level, (bars, assets, levels)."""
    bars, episodes, assets, _ = inputs.shape
    decided = CHUNK // episodes
    outputs = network(inputs.reshape(bars, episodes * assets, -1))[:, -decided:]
    chosen = _at_best(head.scores(levels, outputs, fee.reshape(bars, -1)[-decided:], volatility), levels.every(4))
    chosen = jnp.where(jnp.isfinite(outputs).all(axis=0), chosen, len(levels))
    return (
        chosen.reshape(-1, decided, episodes, assets).transpose(2, 1, 3, 0).reshape(CHUNK, assets, -1).astype(jnp.int8)
    )


def _at_best(scores: Array, values: Array) -> Array:
    """The entry of `values` at which `scores` is highest, along the first axis; the first of equals."""
    # Spelled out over the few levels, this compiles to one pass; an argmax and a gather do not.
    highest, found = scores[0], values[0]
    for score, value in zip(scores[1:], values[1:], strict=True):
        highest, found = jnp.maximum(score, highest), jnp.where(score > highest, value, found)
    return found


@partial(compiled, x64=True)
def _walk(levels: Levels, holding: Array, moves: Array, since_fill: Array, filled: Array) -> tuple[Array, Array]:
    """The holding after a chunk, and each bar's positions. While an order waits, the holding stays."""

    def trade(holding: Array, bar: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        moves, drift, filled = bar
        position = levels.limited(jnp.take_along_axis(moves, levels.nearest(holding)[:, None], axis=1)[:, 0])
        return jnp.where(filled, books.drift(position, drift), holding), position

    return jax.lax.scan(trade, holding, (moves, since_fill, filled))


def to_tensors(networks: Sequence[PyTree], prefix: str = BY_SEED) -> dict[str, NDArray]:
    """The seeds' networks, stacked. Field names become tensor names, and so are part of the saved format."""
    return {_name(prefix, path): leaf for path, leaf in jax.tree.leaves_with_path(stacked(networks))}


def from_tensors(like: PyTree, tensors: Mapping[str, NDArray], prefix: str = BY_SEED) -> list[PyTree]:
    """The seeds' networks again. Only the structure of `like` is used: `eqx.filter_eval_shape` makes one."""
    return unstacked(jax.tree.map_with_path(lambda path, _: tensors[_name(prefix, path)], like))


def tensor_shapes(like: PyTree) -> dict[str, tuple[int, ...]]:
    """One seed's part of each tensor that `from_tensors` would read."""
    return {_name(BY_SEED, path): leaf.shape for path, leaf in jax.tree.leaves_with_path(like)}


def _name(prefix: str, path: tuple) -> str:
    return prefix + jax.tree_util.keystr(path, simple=True, separator="/")
