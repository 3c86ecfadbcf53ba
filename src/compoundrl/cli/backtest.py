"""`compoundrl backtest`."""

from pathlib import Path

from compoundrl.cli.options import Files, Json, Reading, Trading, keywords
from compoundrl.storage.record import to_json


def backtest(
    files: Files, /, *, positions: Path, costs: Trading = None, reading: Reading = None, json: Json = False
) -> None:
    """Execute a positions file on prices, after costs.

    Args:
        positions: A file of time and position, or time and a column per symbol, in fractions of equity.
    """
    from compoundrl.api.backtest import backtest as run
    from compoundrl.report.results import show_backtest, show_notes

    summary = run(files, positions, **keywords(costs, reading)).summary
    show_notes(summary)
    if json:
        print(to_json(summary))
    else:
        show_backtest(summary)
