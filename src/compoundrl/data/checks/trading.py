"""The checks that stand between prices as they were read and any trade on them."""

from collections.abc import Iterator, Sequence

from compoundrl.core.errors import InputError
from compoundrl.data.checks.corrections import without_copied_opens, without_false_bars
from compoundrl.data.checks.lags import lag
from compoundrl.data.checks.leaks import leak
from compoundrl.data.checks.levels import level
from compoundrl.data.checks.series import Bars
from compoundrl.data.checks.splits import unadjusted
from compoundrl.data.checks.synthetic import synthetic
from compoundrl.data.prices import Prices


def corrected(prices: Prices) -> Prices:
    """`prices` with no fill at a copied price or a bad print. No row is dropped."""
    return examined(prices, ())[0]


def tradable(prices: Prices, features: Sequence[str] = ()) -> Prices:
    """`prices` corrected, or refused if no trader could have had them or seen these `features`."""
    prices, refusals = examined(prices, features)
    if refusal := next(refusals, ""):
        raise InputError(refusal)
    return prices


def examined(prices: Prices, features: Sequence[str]) -> tuple[Prices, Iterator[str]]:
    """`prices` corrected; and each reason not to trade them, with its place and remedy, found when it is asked for."""
    prices = without_false_bars(prices)
    # Opens that were copied still tell how the bars were made.
    return without_copied_opens(prices), filter(None, _findings(prices, features))


def _findings(prices: Prices, features: Sequence[str]) -> Iterator[str]:
    yield from (unadjusted(jump) for jump in prices.jumps if jump.split)
    if prices.trusts("all"):
        return
    wanted = {name.strip().casefold() for name in features if not prices.trusts("leak")}
    tables = prices.tables() | dict(prices.columns)
    for bars in Bars.each(prices):
        yield "" if prices.trusts("level") else level(bars)
        yield "" if prices.trusts("synthetic") else synthetic(bars)
        yield from (leak(bars, name, tables[name][:, bars.asset]) for name in tables if name.casefold() in wanted)
    yield "" if prices.trusts("lag") else lag(prices)
