"""Reading the prices that are traded, and the benchmark's beside them."""

from collections.abc import Mapping, Sequence
from typing import Any

from compoundrl.data.checks.trading import corrected
from compoundrl.data.prices import Prices
from compoundrl.data.reading.options import ReadOptions
from compoundrl.data.reading.reader import read_prices, read_tradable
from compoundrl.evaluation.benchmark import Benchmark
from compoundrl.settings.mix import mix_of
from compoundrl.settings.study import Settings


def read_market(
    source: Any, settings: Settings, reading: Mapping[str, Any], features: Sequence[str] = ()
) -> tuple[Prices, Benchmark | None]:
    """The prices to trade, and the benchmark of `settings`, whose symbols `reading` may leave out of them."""
    traded = ReadOptions(**reading).symbols
    named = mix_of(settings.benchmark, "benchmark").by_symbol if settings.benchmark and traded else {}
    others = [symbol for symbol in named if symbol.casefold() not in map(str.casefold, traded)]
    if not others:
        prices = read_tradable(source, features=features, **reading)
        return prices, Benchmark.of(settings, prices)
    offered = read_prices(source, features=features, **{**reading, "symbols": (*traded, *others)})
    prices = read_tradable(offered, features=features, symbols=traded, trust=offered.trusted)
    return prices, Benchmark.of(settings, prices, corrected(offered))
