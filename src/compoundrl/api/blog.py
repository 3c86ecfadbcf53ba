"""The blog's ladder, from Python."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from compoundrl.api.reproduction import reproduced
from compoundrl.core.blog import BlogSettings
from compoundrl.core.choices import sort_keywords
from compoundrl.data.reader import read_prices
from compoundrl.experiments.blog import run
from compoundrl.experiments.reproduction import Reproduction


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
    (given,) = sort_keywords(settings, BlogSettings)
    chosen, prices = BlogSettings(**given), None if prices is None else read_prices(prices)
    return reproduced("blog", partial(run, prices, chosen, tell), out)
