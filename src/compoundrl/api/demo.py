"""Two studies that need no download."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from compoundrl.api.result import Result
from compoundrl.api.saving import check_folder
from compoundrl.api.study import study
from compoundrl.data.prices import Prices
from compoundrl.data.reading.reader import read_prices
from compoundrl.data.writing import csv_bytes
from compoundrl.markets import simulate
from compoundrl.storage.folder import write_files

PRICES = "prices.csv"


def demo(folder: Path, progress: Callable[[float], None] | None = None) -> Iterator[tuple[str, str, Result]]:
    """Each study's name, subject and result. It is saved with its prices in `folder`, under that name."""
    markets = {"simulated": _simulated, "sp500": _sp500}
    for name in markets:
        check_folder(folder / name)
    for name, make in markets.items():
        prices = make()
        write_files(folder / name, {PRICES: csv_bytes(prices.to_frame().reset_index())}, "demo")
        yield name, prices.symbols[0], study(prices, out=folder / name, progress=progress)


def _simulated() -> Prices:
    prices = simulate("trend", 40_000, strength=0.15, volatility=0.003).prices
    note = "This market is simulated, and its edge was planted: a hidden trend. Real markets are seldom so kind."
    return replace(prices, symbols=("a simulated market with a planted edge",), notes=(note,))


def _sp500() -> Prices:
    from arch.data import sp500

    prices = read_prices(sp500.load())
    note = "These are real daily prices of the S&P 500 index, without dividends, as the arch package ships them."
    return replace(prices, symbols=("the S&P 500",), notes=(note, *prices.notes))
