"""The blog's ladder, from Python."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from compoundrl.core.blog import BlogSettings
from compoundrl.data.prices import Prices
from compoundrl.data.reader import read_prices
from compoundrl.experiments.blog import run
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.report.blog import report
from compoundrl.report.folder import write_files
from compoundrl.report.reproduction import files


def reproduce_blog(
    prices: Any = None,
    *,
    out: str | Path | None = None,
    tell: Callable[[str], None] | None = None,
    **settings: Any,
) -> Reproduction:
    """Climb the ladder on a simulated market, and on `prices` if given. The keywords are `BlogSettings`.

    With `out`, write its page, summary and tables into that folder. `tell` hears of each rung that ends.
    """
    chosen = BlogSettings(**settings)
    if prices is not None and not isinstance(prices, Prices):
        prices = read_prices(prices)
    result = run(prices, chosen, tell)
    if out is not None:
        write_files(Path(out).expanduser(), files(result, report(result)), "reproduce blog")
    return result
