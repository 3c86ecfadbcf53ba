"""`compoundrl follow`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from compoundrl.cli.options import Files, Json, Reading, keywords
from compoundrl.storage.record import to_json


def follow(
    folder: Annotated[Path, Parameter(name="DIR", help="A saved study. The journal lies beside it.")],
    files: Files,
    /,
    *,
    fills: Path | None = None,
    equity: float | None = None,
    agent: str | None = None,
    accept_changes: Annotated[bool, Parameter(negative=())] = False,
    reading: Reading = None,
    json: Json = False,
) -> None:
    """Take the new bars into a study's journal, and give the next orders. Run it every day.

    Args:
        fills: Your broker's fills, deposits and withdrawals, in place of simulated ones. Default: trade on paper.
        equity: The money to start with, on the first day. Default: the study's, or else 100,000.
        agent: Your own rule or agent as FILE.py:NAME, if the study used one. Default: none.
        accept_changes: Take the file's word where it changes earlier prices.
    """
    from compoundrl.api.follow import ORDERS, PAGE
    from compoundrl.api.follow import follow as run
    from compoundrl.report.following import show_follow
    from compoundrl.report.results import show_notes
    from compoundrl.report.terminal import progress_bar

    own: dict[str, Any] = {"fills": fills, "equity": equity, "agent": agent, "accept_changes": accept_changes}
    with progress_bar("Following") as progress:
        summary = run(folder, files, progress=progress, **own | keywords(reading)).summary
    show_notes(summary)
    if json:
        print(to_json(summary))
    else:
        show_follow(summary, folder / ORDERS, folder / PAGE)
