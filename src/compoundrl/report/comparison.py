"""A comparison in the terminal and in a notebook."""

from collections.abc import Mapping
from typing import Any

from compoundrl.evaluation.verdict import odds
from compoundrl.report.page import Bullets, Table, fragment
from compoundrl.report.results import show_verdict, verdict_sentence
from compoundrl.report.terminal import say, table
from compoundrl.report.wording import RUNS, log_growth, multiple, number, percent

HEADER = ("", "Equity", "Sharpe", "Drawdown", "p", "DSR", "Verdict")
KEY = (
    "Out of sample and after costs. p is against the hardest baseline, corrected for picking among these "
    "candidates (StepM). DSR, the deflated Sharpe ratio, is the confidence of beating cash alone."
)


def show_comparison(summary: Mapping[str, Any]) -> None:
    """Print the verdict and the ranking."""
    show_verdict(summary)
    table(HEADER, _rows(summary))
    say(KEY, "dim")


def comparison_html(summary: Mapping[str, Any]) -> str:
    """The same with the notes, for a notebook."""
    return fragment([verdict_sentence(summary), Table(HEADER, _rows(summary), caption=KEY), Bullets(summary["notes"])])


def _rows(summary: Mapping[str, Any]) -> list[list[str]]:
    rows = [
        [one["name"], *_cells(one["strategy"]), odds(one["p_value"]), number(one["deflated_sharpe"]), one["verdict"]]
        for one in summary["ranking"]
    ]
    rows += [[RUNS[name], *_cells(run), "", "", "baseline"] for name, run in summary["baselines"].items()]
    if ceiling := summary["hindsight_ceiling"]:
        rows.append([RUNS["ceiling"], *_cells(ceiling), "", "", "ceiling"])
    return rows


def _cells(metrics: Mapping[str, Any]) -> list[str]:
    return [multiple(log_growth(metrics)), number(metrics["sharpe"]), percent(metrics["max_drawdown"])]
