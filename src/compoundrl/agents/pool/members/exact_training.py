"""What the member `exact` climbs: growth through the books, from review to review. And how a linear tilt climbs it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.pool.member import within
from compoundrl.agents.tensors import Tensors
from compoundrl.core import books
from compoundrl.core.limits import Limits
from compoundrl.settings.study import Settings

STEPS = 4
"""Newton steps at each refit, which goes on from the one before."""


class Reviews(NamedTuple):
    """What training needs of each review; (reviews, ..., assets)."""

    inputs: Any
    """With one more axis."""
    anchor: Any
    parity: Any
    returns: Any
    """From this review's fill to the next one's, over cash."""
    fee: Any
    shorting: Any
    """What a short costs over the same time, beyond the return."""
    recency: Any


def weights_of(tilt: Any, anchor: Any, parity: Any, limits: Limits, xp: Any = np) -> Any:
    """The policy's positions at a leverage of 1."""
    return within(anchor + parity * tilt, limits, xp)


def net_returns(weights: Any, reviews: Reviews, xp: Any = np) -> Any:
    """Each review's return on equity after costs. The first one's weights are taken to be held already."""
    grown = books.growth(weights, reviews.returns, -books.over_assets(books.positive(-weights) * reviews.shorting))
    # The first trade is a plain zero. As a difference it would lie on the kink, where compiled rounding picks a side.
    trades = abs(weights[1:] - books.drifted(weights, reviews.returns, grown)[:-1])
    return books.after_fees(xp.concatenate([xp.zeros_like(weights[:1]), trades]), reviews.fee) * grown - 1


class LinearTilt:
    """A weighted sum of the inputs. It is trained in NumPy, which spares a default study the start of JAX."""

    memory = 1

    def __call__(self, learned: Tensors, inputs: NDArray) -> NDArray:
        """See `Tilt`."""
        return inputs @ learned["weights"]

    def train(self, reviews: Reviews, limits: Limits, gain: float, settings: Settings, earlier: Tensors) -> Tensors:
        """Damped Newton steps on all reviews at once, so that no seed plays a part.

        The penalty on each weight is in proportion to the standard error of its gradient. An input is thus
        weighed by its evidence, whatever its scale, and no threshold lets it in or keeps it out.
        """
        weights = earlier.get("weights", np.zeros(reviews.inputs.shape[-1]))
        aversion = float(settings.objective == "compound")
        for _ in range(STEPS):
            each = gradients(weights, reviews, limits, aversion)
            curvature = each.T @ each
            values, vectors = np.linalg.eigh(curvature)
            penalty = vectors * np.sqrt(values.clip(min=0) + 1e-3 * values.mean() + 1e-24) @ vectors.T / gain
            step = np.linalg.solve(aversion * curvature + penalty, each.sum(axis=0) - penalty @ weights)
            weights = weights + step / 2
        return {"weights": weights}


def gradients(weights: NDArray, reviews: Reviews, limits: Limits, aversion: float) -> NDArray:
    """(reviews, inputs): what each review's position adds to the gradient of the sum of rewards.

    The reward is log growth at an `aversion` of 1, and the return at 0. Each reward counts by its recency.
    """
    wanted = reviews.anchor + reviews.parity * (reviews.inputs @ weights.astype(reviews.inputs.dtype))
    cut = wanted.clip(limits.lowest, limits.highest)
    scale = 1 / np.maximum(books.over_assets(abs(cut)) / limits.gross, 1)
    held = cut * scale
    paid = reviews.returns + reviews.shorting * (held < 0)
    grown = np.maximum(1 + books.over_assets(held * paid), 1e-2)
    drifted = held * (1 + reviews.returns) / grown
    trades = held - np.concatenate([held[:1], drifted[:-1]])
    kept = np.maximum(1 - books.over_assets(reviews.fee * abs(trades)), 1e-2)
    worth = reviews.recency * (kept * grown) ** (1 - aversion)
    by_trade = -worth / kept * reviews.fee * np.sign(trades)
    by_drift = -np.concatenate([by_trade[1:], 0 * by_trade[:1]])
    by_held = (
        by_trade + (by_drift * (1 + reviews.returns) + (worth - books.over_assets(by_drift * drifted)) * paid) / grown
    )
    by_cut = scale * (by_held - (scale < 1) * np.sign(cut) * books.over_assets(by_held * held) / limits.gross)
    by_tilt = (by_cut * (wanted == cut) * reviews.parity).astype(reviews.inputs.dtype)
    return (by_tilt[:, None] @ reviews.inputs)[:, 0].astype(np.float64)
