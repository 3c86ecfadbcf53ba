"""From bands and a holding to positions within the user's limits, differentiably."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Bool, Float

from compoundrl.agents.pool.band import Band
from compoundrl.core import books
from compoundrl.core.books import Values

HALVINGS = 10


class Terms(NamedTuple):
    """The limits, the interest a bar on longs and on shorts, and the assets' common correlation."""

    lowest: Values
    highest: Values
    gross: Values
    long_rate: Values
    short_rate: Values
    correlation: Values


class Trades(NamedTuple):
    """From which holdings to which positions, and what one more unit would have been worth."""

    holdings: Array
    positions: Array
    worth: Array


def allocate(
    holding: Float[Array, "... assets"], band: Band, live: Bool[Array, "... assets"], terms: Terms
) -> tuple[Array, Array]:
    """The positions, and what one more unit of each would be worth a bar.

    Several assets share two prices, each found by bisection: that of the risk they have in common, and that of
    room under the gross limit.
    """
    risk = band.risk * (1 - terms.correlation)

    def toward(value: Array) -> Array:
        return jnp.minimum(jnp.maximum(holding, (value - band.hurdle) / risk), (value + band.hurdle) / risk)

    def positions(value: Array, room: Values) -> Array:
        longs = toward(value - terms.long_rate - room).clip(0, terms.highest)
        return (longs + toward(value + terms.short_rate + room).clip(terms.lowest, 0)) * live

    value, room = band.value, jnp.zeros(())
    if holding.shape[-1] > 1:
        deviation = jnp.sqrt(band.risk)
        most = terms.gross * jnp.sum(deviation * live, -1, keepdims=True) / jnp.maximum(live.sum(-1, keepdims=True), 1)

        def net_of(exposure: Array) -> Array:
            return band.value - terms.correlation * deviation * exposure

        value = net_of(
            _root(
                lambda exposure: books.over_assets(deviation * positions(net_of(exposure), 0)) - exposure,
                -most,
                most,
            )
        )
        dearest = (
            jnp.max((abs(value) + band.hurdle) * live, -1, keepdims=True) + abs(terms.long_rate) + abs(terms.short_rate)
        )
        room = _root(lambda room: books.over_assets(abs(positions(value, room))) - terms.gross, 0 * dearest, dearest)
    held = positions(value, room)
    if holding.shape[-1] > 1:
        held /= jnp.maximum(books.over_assets(abs(held)) / terms.gross, 1)
    return held, value - jnp.where(held < 0, -terms.short_rate - room, terms.long_rate + room) - risk * held


def follow(holding: Array, bands: Band, live: Array, moves: Array, terms: Terms) -> tuple[Array, Trades]:
    """Trade bar after bar. `moves` are the price returns that drift each position until the next decision.

    Gives the holding after the last bar, and what was done at each.
    """

    def trade(holding: Array, bar: tuple[Band, Array, Array]) -> tuple[Array, Trades]:
        band, live, move = bar
        position, worth = allocate(holding, band, live, terms)
        return books.drift(position, move), Trades(holding, position, worth)

    # A gradient works each bar out again, which is quicker than storing all of its steps. Only brackets are kept.
    again = jax.checkpoint(trade, prevent_cse=False, policy=jax.checkpoint_policies.save_only_these_names("bracket"))
    return jax.lax.scan(again, holding, (bands, live, moves))


def _root(falling: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Where `falling` crosses zero, or the nearer end. The last step is a secant, which carries the gradient."""

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (ends[0] + ends[1]) / 2
        beyond = jax.lax.stop_gradient(falling(middle)) > 0
        return jnp.where(beyond, middle, ends[0]), jnp.where(beyond, ends[1], middle)

    low, high = checkpoint_name(jax.lax.fori_loop(0, HALVINGS, halve, jax.lax.stop_gradient((low, high))), "bracket")
    above, below = falling(low), falling(high)
    crosses = (above > 0) & (below <= 0)
    return low + (high - low) * jnp.where(crosses, above / jnp.where(crosses, above - below, 1), above > 0)
