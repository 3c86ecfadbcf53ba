"""`compoundrl reproduce blog`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from compoundrl.cli.options import Json, Reading
from compoundrl.core.blog import BlogSettings
from compoundrl.core.record import to_json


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
    from compoundrl.report import terminal
    from compoundrl.report.blog import headline

    prices = read_prices(file, **(asdict(reading) if reading else {})) if file else None
    for remark in prices.notes if prices else ():
        terminal.note(remark)
    result = reproduce_blog(
        prices,
        out=out,
        tell=lambda rung: terminal.note(f"Done: {rung}"),
        **(asdict(settings) if settings else {}),
    )
    if json:
        print(to_json(result.summary))
    else:
        sentence, tables = headline(result.summary)
        terminal.say(sentence)
        for table in tables:
            terminal.table([table.title, *table.header[1:]], table.rows)
    terminal.note(f"The figures are in {out / 'report.html'}, and their numbers beside it as CSV.")
