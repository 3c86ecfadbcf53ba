"""`compoundrl reproduce blog`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from compoundrl.cli.options import Json, Reading, keywords
from compoundrl.cli.reproduce import show
from compoundrl.core.blog import BlogSettings


def blog(
    file: Annotated[Path | None, Parameter(help="Prices of one asset, to try the ladder on as well.")] = None,
    /,
    *,
    out: Annotated[Path, Parameter(help="The folder for the page and the numbers.")] = Path("reproduced/blog"),
    settings: Annotated[BlogSettings | None, Parameter(name="*", group="The ladder")] = None,
    reading: Reading = None,
    json: Json = False,
) -> None:
    """The blog's trader, mended one step at a time."""
    from compoundrl.api.blog import reproduce_blog
    from compoundrl.data.reader import read_prices
    from compoundrl.report.terminal import note

    prices = read_prices(file, **keywords(reading)) if file else None
    for remark in prices.notes if prices else ():
        note(remark)
    result = reproduce_blog(prices, out=out, tell=lambda rung: note(f"Done: {rung}"), **keywords(settings))
    show("blog", result.summary, out, json)
