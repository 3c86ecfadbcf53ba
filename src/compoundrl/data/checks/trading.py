"""The checks that stand between prices as they were read and any trade on them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from compoundrl.core.errors import InputError
from compoundrl.data.checks.corrections import without_copied_opens, without_false_bars
from compoundrl.data.checks.lags import early_stamps, lag
from compoundrl.data.checks.leaks import leak
from compoundrl.data.checks.levels import is_named_as_a_level, level
from compoundrl.data.checks.screen import Suspects
from compoundrl.data.checks.series import Bars
from compoundrl.data.checks.splits import unadjusted
from compoundrl.data.checks.synthetic import synthetic
from compoundrl.data.prices import Prices, Refusal


def corrected(prices: Prices) -> Prices:
    """`prices` with no fill at a copied price or a bad print. No row is dropped."""
    return examined(prices, ())[0]


def real_bars(prices: Prices) -> Prices:
    """One asset's bars that take a fill. Once they are resampled, nothing shows which those were."""
    prices = corrected(prices)
    return prices if prices.stale is None else replace(prices.taken(prices.fillable[:, 0]), stale=None)


def before_resampling(assets: Sequence[Prices], together: Prices | None) -> Iterator[Refusal]:
    """What is wrong with the bars of single `assets`, and with their clocks. Ticks and quotes have their own ways."""
    for asset in assets:
        for bars in Bars.each(asset, asset.open is not None):
            if reason := synthetic(bars):
                yield Refusal("synthetic", frozenset(asset.symbols), reason)
    if together and (reason := lag(together)):
        yield Refusal("lag", frozenset(together.symbols), reason)


def tradable(prices: Prices, features: Sequence[str] = ()) -> Prices:
    """`prices` corrected, or refused if no trader could have had them or seen these `features`."""
    prices, refusals = examined(prices, features)
    if refusal := next(refusals, ""):
        raise InputError(refusal)
    return prices


def examined(prices: Prices, features: Sequence[str]) -> tuple[Prices, Iterator[str]]:
    """`prices` corrected; and each reason not to trade them, with its place and remedy, found when it is asked for."""
    splits = (unadjusted(jump) for jump in prices.jumps if jump.split)
    if prices.trusts("all"):
        return prices, splits
    suspects = Suspects.of(prices)
    mended = without_false_bars(prices, suspects)
    final = without_copied_opens(mended)
    # Opens that were copied still tell how the bars were made.
    made = _of_each_asset(mended, suspects if mended is prices else Suspects.of(mended))
    earlier = (
        one.reason for one in prices.refusals if not prices.trusts(one.check) and one.symbols <= set(prices.symbols)
    )
    return final, filter(None, chain(splits, earlier, made, _of_timing(final, features)))


def _of_each_asset(prices: Prices, suspects: Suspects) -> Iterator[str]:
    if not prices.trusts("level"):
        named = np.array([is_named_as_a_level(symbol) for symbol in prices.symbols])
        yield from map(level, Bars.each(prices, suspects.wild | named))
    if not prices.trusts("synthetic"):
        yield from map(synthetic, Bars.each(prices, suspects.synthetic | (prices.stale is not None)))


def _of_timing(prices: Prices, features: Sequence[str]) -> Iterator[str]:
    wanted = {name.strip().casefold() for name in features if not prices.trusts("leak")}
    for name, table in (prices.tables() | dict(prices.columns)).items():
        yield from (leak(bars, name, table[:, bars.asset]) for bars in Bars.each(prices, name.casefold() in wanted))
    if not prices.trusts("lag"):
        yield lag(prices) or early_stamps(prices)
