"""The member that trades what holds between particular assets: a spread that reverts, a leader, a hedged signal.

A trade is one asset, or one hedged with an asset much like it. A spread's candidate signals are its own past
returns, a single asset's are the latest returns of the others, and both may go by the user's columns at their assets.
"""

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History
from compoundrl.data.features import Features, Scaler
from compoundrl.strategies.agent import State, Tensors
from compoundrl.strategies.pool.allocation import banded, hurdle
from compoundrl.strategies.pool.forecaster import effect_priors, posterior, still_holds
from compoundrl.strategies.pool.member import AVERSION, CONVICTION, Member, Span

MOST_ASSETS = 64
"""Candidates grow as the square of the assets. Among more than these, the member is left out."""
PAIRS, TRADES = 4, 3
"""The pairs that are tried as spreads, and the most trades at once."""
ROWS = 250_000
"""The newest bars times assets that are learned from."""
LAGS, QUICK = 3, 8
"""One asset may lead another by its return of up to so many bars before, or by an average with such a half-life."""


class Pairs(Member):
    """Kelly's bet on each of the best few trades, inside a no-trade band. It abstains as far as none seems real."""

    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """The trades' `legs`, and the `weights` that forecast each from all assets' signals."""
        features, assets = past.seen.features, past.seen.assets
        bars = np.arange(len(past))[-(ROWS // assets) :]
        roots = (np.sqrt(past.recency[bars, None]) * past.live[bars]).astype(np.float32)
        scaler = Scaler.fit(features.own[bars].reshape(len(bars), -1))
        signals, centre = _centred(_signals(features, bars, scaler), roots[..., None])
        half_lives = np.r_[np.zeros(LAGS), features.half_lives[features.of_kind("return")]]
        # Prices seem to revert to any average that is slow beside the sample.
        is_timely = half_lives <= len(bars) / 16
        legs = np.vstack([np.eye(assets), _spreads(signals[..., LAGS], signals[..., is_timely.sum() - 1])])
        held = _are_live(past.live[bars], legs) * roots.max(axis=1, keepdims=True)
        gains, _ = _centred(((past.seen.returns[bars] - past.seen.cash[bars]) @ legs.T).astype(np.float32), held)
        mixed = np.concatenate([signals, legs[assets:].astype(np.float32) @ signals], axis=1)
        evidence, coefficients = _regressions(
            mixed, gains, held > 0, _prior(legs, half_lives, is_timely, features.own.shape)
        )
        trades, chances, posteriors = _best_trades(evidence, legs)
        weights = np.einsum("tms,ma->tas", posteriors * np.moveaxis(coefficients[..., trades], -1, 0), legs)
        forecasts = _forecasts(signals, weights.astype(np.float32)).astype(float)
        gains, rows = gains[:, trades], np.square(held[:, trades]).sum(axis=0)
        newest = slice(-len(bars) // 4, None)
        chances *= [still_holds(forecasts[newest, [one]], gains[newest, [one]]) for one in range(len(trades))]
        return scaler.tensors() | {
            "legs": legs[trades],
            "weights": weights * chances[:, None, None],
            "centre": centre,
            "variance": np.maximum(np.square(gains).sum(axis=0) / rows.clip(min=1), past.least_volatility**2),
            "churn": np.sqrt(np.square(np.diff(forecasts, axis=0)).sum(axis=0) / rows.clip(min=1)),
            CONVICTION: chances.max(),
            AVERSION: np.array(past.aversion_given(chances.max())),
        }

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`. Without shorts, a spread is left with its long leg."""
        bars, legs, settings = np.arange(span.bars.start, span.bars.stop), learned["legs"], span.settings
        signals = _signals(span.seen.features, bars, Scaler.restore(learned)) - learned["centre"]
        means = _forecasts(signals * span.live[..., None], learned["weights"])
        if not np.array_equal(state.get("legs", legs), legs):  # after a refit, each trade stays on the side it held
            state["value"] = np.sign(state["value"] @ state["legs"] @ legs.T) * abs(means[0])
        state["legs"] = legs
        values = banded(means, hurdle(span.seen.quoted_fee[bars] @ abs(legs).T, learned["churn"]), state, "value")
        wanted = (values / (learned[AVERSION] * learned["variance"]) * _are_live(span.live, legs)) @ legs
        wanted = wanted if settings.short else wanted.clip(min=0)
        sizes = abs(wanted)  # all legs shrink alike, so that a hedge stays one
        excess = np.maximum(sizes.sum(axis=1) / settings.gross_limit, sizes.max(axis=1) / settings.highest)
        return wanted / np.maximum(excess, 1)[:, None]


def _signals(features: Features, bars: NDArray[np.intp], scaler: Scaler) -> NDArray[np.float32]:
    """(bars, assets, signals): earlier returns, the last one and its averages, and the user's columns."""
    first = max(bars[0] - LAGS, 0)
    returns, own = features.plain_returns(slice(first, bars[-1] + 1)), features.own[bars]
    lagged = [returns[(bars - lag - first).clip(min=0), :, :1] for lag in range(LAGS, 0, -1)]
    return np.dstack([*lagged, returns[bars[0] - first :], scaler(own.reshape(len(bars), -1)).reshape(own.shape)])


def _centred(values: NDArray, roots: NDArray) -> tuple[NDArray, NDArray]:
    """`values` less their weighted mean over the bars, times the `roots` of the weights; and that mean."""
    mean = np.einsum("b...,b...->...", values, roots**2) / np.square(roots).sum(axis=0).clip(min=1e-9)
    return (values - mean) * roots, mean


def _are_live(live: NDArray[np.bool_], legs: NDArray) -> NDArray[np.bool_]:
    """(bars, trades): whether every leg may be held."""
    return ~live @ abs(legs).T == 0


def _forecasts(signals: NDArray, weights: NDArray) -> NDArray[np.float64]:
    """(bars, trades)."""
    return signals.reshape(len(signals), -1) @ weights.reshape(len(weights), -1).T


def _spreads(*returns: NDArray) -> NDArray:
    """The most correlated pairs, each hedged both ways by regression on each of the quick and slow `returns`."""
    covariances = [(one.T @ one).astype(np.float64) + 1e-30 * np.eye(one.shape[1]) for one in returns]
    alike = sum(abs(one) / np.sqrt(np.outer(one.diagonal(), one.diagonal())) for one in covariances)
    first, second = np.triu_indices(returns[0].shape[1], 1)
    alike = np.asarray(alike)[first, second]
    best = np.argsort(-alike)[: min(PAIRS, np.count_nonzero(alike))]
    long, hedge = np.r_[first[best], second[best]], np.r_[second[best], first[best]]
    assets = np.eye(returns[0].shape[1])
    legs = np.vstack(
        [assets[long] - (one[long, hedge] / one[hedge, hedge])[:, None] * assets[hedge] for one in covariances]
    )
    return legs / abs(legs).sum(axis=1, keepdims=True)


def _prior(legs: NDArray, half_lives: NDArray, is_timely: NDArray, own: tuple[int, ...]) -> NDArray:
    """(whose signal, which signal, trade): the prior chance. Reversion, leaders and columns are equally likely."""
    _, assets, columns = own
    is_single, same = np.arange(len(legs)) < assets, np.eye(len(legs), dtype=bool)
    none = np.zeros(columns, bool)
    families = [
        (same & ~is_single, np.r_[is_timely, none]),
        (np.outer(is_single, is_single) & ~same, np.r_[half_lives <= QUICK, none]),
        (same | (is_single[:, None] & (abs(legs) @ abs(legs).T > 0)), np.r_[np.zeros(len(half_lives), bool), ~none]),
    ]
    masks = [whose[:, None] & which[:, None] for whose, which in families if whose.any() and which.any()]
    return np.mean([mask / mask.sum() for mask in masks], axis=0)


def _regressions(signals: NDArray, gains: NDArray, held: NDArray, prior: NDArray) -> tuple[NDArray, NDArray]:
    """For each candidate of the `prior`: the log of that times its Bayes factor, and its shrunk coefficient."""
    flat, tried = signals.reshape(len(signals), -1), prior > 0
    squares = flat**2
    moments, spreads, sizes = (
        (left.T @ right).reshape(prior.shape)[tried].astype(np.float64)
        for left, right in ((flat, gains), (squares, gains**2), (squares, held.astype(np.float32)))
    )
    kept, log_prior = effect_priors(len(signals), 1)
    # White's standard errors, which a few outliers widen.
    by_size = log_prior + kept * (moments**2 / (spreads + 1e-300))[:, None] / 2
    highest = by_size.max(axis=1)
    odds = np.exp(by_size - highest[:, None])
    evidence, coefficients = np.full(prior.shape, -np.inf), np.zeros(prior.shape)
    evidence[tried] = np.log(prior[tried] * odds.sum(axis=1)) + highest
    coefficients[tried] = moments / (sizes + 1e-300) * (odds @ kept) / odds.sum(axis=1)
    return evidence, coefficients


def _best_trades(evidence: NDArray, legs: NDArray) -> tuple[list[int], NDArray, NDArray]:
    """Trades that share no asset, the chance that each is real, and if so that of each signal being its own."""
    overlaps, is_free = abs(legs) @ abs(legs).T > 0, np.ones(len(legs), bool)
    trades: list[int] = []
    chances, signals = [], []
    while len(trades) < TRADES and is_free.any():
        chance = posterior(np.where(is_free, evidence, -np.inf), 1 + 2 * len(trades))
        by_trade = chance.sum(axis=(0, 1))
        trades.append(best := int(by_trade.argmax()))
        chances.append(by_trade[overlaps[best]].sum())
        signals.append(chance[..., best] / (by_trade[best] + 1e-300))
        is_free &= ~overlaps[best]
    return trades, np.array(chances), np.array(signals)
