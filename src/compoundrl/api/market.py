"""Reading the prices that are traded, and the benchmark's beside them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from compoundrl.books.instruments import read_instruments
from compoundrl.books.rates import check_rates_reach
from compoundrl.core.errors import InputError, require
from compoundrl.core.notes import Note
from compoundrl.data.checks.splits import unanswered
from compoundrl.data.checks.trading import corrected, tradable
from compoundrl.data.features import user_column
from compoundrl.data.prices import Prices
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.reader import read_each, read_prices, read_tradable
from compoundrl.settings.study import CASH, Settings, mix_of
from compoundrl.studies.baselines import Benchmark


def read_market(
    source: Any, settings: Settings, reading: Mapping[str, Any], features: Sequence[str] = ()
) -> tuple[Prices, Benchmark | None]:
    """The prices to trade, and the benchmark of `settings`, whose symbols `reading` may leave out of them."""
    reading = for_instruments(reading, settings.instruments)
    traded = ReadOptions(**reading).symbols
    if others := _untraded(settings, traded):
        source = read_prices(source, features=features, **{**reading, "symbols": (*traded, *others)})
        reading = {"symbols": traded, "trust": source.trusted}
    prices = read_tradable(source, features=features, **reading)
    check_rates_reach(prices, settings)
    return _with_forecast_checked(prices, settings), Benchmark.of(settings, prices, _held(source) if others else None)


def read_screen(
    source: Any, settings: Settings, reading: Mapping[str, Any], features: Sequence[str]
) -> tuple[dict[str, tuple[Prices, Benchmark | None]], dict[str, str]]:
    """The same for each symbol alone; and why each of the others cannot be traded."""
    reading = for_instruments(reading, settings.instruments)
    traded = ReadOptions(**reading).symbols
    others = _untraded(settings, traded)
    read = read_each(source, features=features, **{**reading, "symbols": (*traded, *others)})
    held = {}
    if settings.benchmark:
        weights = mix_of(settings.benchmark, "benchmark").weights(list(read))
        held = {symbol: _sound(read[symbol]) for symbol, weight in zip(read, weights, strict=True) if weight}
    found, skipped = {}, {}
    for symbol, one in read.items():
        if symbol.casefold() not in map(str.casefold, others):
            try:
                prices = tradable(sound := _sound(one), features or sound.features)
                check_rates_reach(prices, settings)
                offered = _held(read_prices(held | {symbol: sound}, trust=prices.trusted)) if held else None
                found[symbol] = prices, Benchmark.of(settings, prices, offered)
            except InputError as error:
                skipped[symbol] = str(error)
    return found, skipped


def for_instruments(reading: Mapping[str, Any], instruments: str | None) -> Mapping[str, Any]:
    """`reading`, where prices may fall below zero if some of the `instruments` are futures. The venue checks which."""
    if not any(one.kind == "future" for one in read_instruments(instruments).values()):
        return reading
    return {**reading, "trust": (*ReadOptions(**reading).trust, "negative")}


def _with_forecast_checked(prices: Prices, settings: Settings) -> Prices:
    """With a note if the forecast is larger than the returns themselves, which no expected return is."""
    if not settings.forecast:
        return prices
    name, forecast = user_column(prices, settings.forecast)
    bars = np.arange(1, len(prices), len(prices) // 500 + 1)
    sizes = abs(np.array([forecast[bars - 1], prices.close[bars] / prices.close[bars - 1] - 1]))
    if not (sizes := sizes[:, np.isfinite(sizes).all(axis=0)]).size or sizes[0].mean() <= sizes[1].mean():
        return prices
    text = (
        f"--forecast {name} is {sizes[0].mean():.3g} in size, where a bar's return is {sizes[1].mean():.3g}, so the "
        "first bets on it are far too large. Give fractions for one bar, or give a score as --features."
    )
    return prices.noted(Note(text, 1.0))


def _held(offered: Prices) -> Prices:
    """A benchmark's prices need not be tradable, but a split in them would make it easy to beat."""
    refusal = unanswered(offered)
    require(not refusal, refusal)
    return corrected(offered)


def _untraded(settings: Settings, traded: Sequence[str]) -> list[str]:
    named = mix_of(settings.benchmark, "benchmark").by_symbol if settings.benchmark and traded else {}
    return [symbol for symbol in named if symbol != CASH and symbol.casefold() not in map(str.casefold, traded)]


def _sound(read: Prices | InputError) -> Prices:
    if isinstance(read, InputError):
        raise read
    return read
