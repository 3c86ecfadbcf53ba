"""Mirrored luck: antithetic variates (Hammersley and Morton 1956).

Groups of copies play in twos, and where one draws u the other draws 1 − u. Each alone meets ordinary luck, so nothing
is biased. But a lucky episode has an unlucky twin, and as far as returns rise or fall with the draws, the luck cancels.
At worst, where a draw and its opposite do the same, two episodes say no more than one.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl
from jaxtyping import Array, PRNGKeyArray

from compoundrl.core.books import Values
from compoundrl.nn.training import as_key


class Twin(np.random.Generator):
    """It takes symmetric draws from a `shared` stream, which its twin reflects. `choice` draws through those too.

    Any other, such as a Poisson count, comes from its `own`. Twins that shared it would only repeat each other.
    """

    def __init__(self, own: Any, shared: np.random.Generator | None = None, is_mirror: bool = False) -> None:
        super().__init__(own)
        self._shared, self._is_mirror = shared or np.random.Generator(own), is_mirror

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if dtype is not np.float64 or out is not None:
            return super().random(size, dtype, out)
        return self._reflected(self._shared.random(size), 1 - 2**-53)  # so that it is never 1

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._reflected(self._shared.uniform(low, high, size), low, high)

    def integers(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int, endpoint: bool = False) -> Any:
        ends = (0, low) if high is None else (low, high)
        if np.dtype(dtype) != np.int64 or not all(type(end) is int and abs(end) < 2**61 for end in ends):
            return super().integers(low, high, size, dtype, endpoint)  # their sum might overflow
        return self._reflected(self._shared.integers(low, high, size, dtype, endpoint), *ends, endpoint - 1)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        drawn = self._shared.standard_normal(size, dtype, out)
        drawn *= -1 if self._is_mirror else 1  # in place, for `out`
        return drawn

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._reflected(self._shared.normal(loc, scale, size), loc, loc)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma, size))

    def standard_t(self, df: Any, size: Any = None) -> Any:
        return self._reflected(self._shared.standard_t(df, size))

    def __reduce__(self) -> tuple:
        return type(self), (self.bit_generator, self._shared, self._is_mirror)

    def _reflected(self, drawn: Any, *terms: Any) -> Any:
        """A draw and its reflection add up to the `terms`. It keeps its type, whatever theirs."""
        if not self._is_mirror:
            return drawn
        return sum(map(np.asarray if isinstance(drawn, np.ndarray) else type(drawn), terms), -drawn)


def mirrored(keys: PRNGKeyArray, is_mirror: Values) -> PRNGKeyArray:
    """JAX keys that draw as `keys` do, but with every bit flipped where `is_mirror`. So do the keys split from them."""
    flips = jnp.where(is_mirror, ~np.uint32(0), np.uint32(0))
    return jax.random.wrap_key_data(_joined(jax.random.key_data(keys), flips[..., None]), impl=_MIRRORING)


def _joined(data: Array, flip: Array) -> Array:
    return jnp.concatenate([data, jnp.broadcast_to(flip, (*data.shape[:-1], 1))], axis=-1)


def _seed(seed: Array) -> Array:
    return jnp.array([0, seed, 0], np.uint32)


def _split(key: Array, shape: tuple[int, ...]) -> Array:
    return _joined(jax.random.key_data(jax.random.split(as_key(key[:2]), shape)), key[2])


def _fold_in(key: Array, number: Any) -> Array:
    return _joined(jax.random.key_data(jax.random.fold_in(as_key(key[:2]), number)), key[2])


def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    bits = jax.random.bits(as_key(key[:2]), shape, f"uint{width}")
    return jnp.where(key[2] > 0, ~bits, bits)


# The functions have names, or a program whose state holds a key could not be cached.
_MIRRORING: Any = define_prng_impl(
    key_shape=(3,), seed=_seed, split=_split, random_bits=_bits, fold_in=_fold_in, name="mirroring"
)
