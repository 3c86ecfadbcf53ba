"""`compoundrl demo`."""

from pathlib import Path

from compoundrl.cli.options import Json
from compoundrl.storage.record import to_json


def demo(*, out: Path = Path("demo"), json: Json = False) -> None:
    """Run two studies with no download: a simulated market with a planted edge, and the real S&P 500.

    Args:
        out: The folder for the two studies.
    """
    from compoundrl.api.demo import PRICES
    from compoundrl.api.demo import demo as run
    from compoundrl.report.results import show_study
    from compoundrl.report.terminal import progress_bar, say

    with progress_bar("Training") as progress:
        studies = list(run(out, progress))
    if json:
        print(to_json({name: result.summary for name, _, result in studies}))
        return
    for name, subject, result in studies:
        say(f"\nStudy of {subject}", "bold underline")
        show_study(result.summary, out / name, [out / name / PRICES])
