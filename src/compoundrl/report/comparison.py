"""A comparison in the terminal and in a notebook."""

import math
from collections.abc import Mapping
from typing import Any

from compoundrl.report.page import Bullets, Table, fragment
from compoundrl.report.results import TONES
from compoundrl.report.terminal import say, table
from compoundrl.report.wording import RUNS, multiple, number, odds, percent

HEADER = ("", "Equity", "Sharpe", "Drawdown", "p", "DSR", "Verdict")
KEY = (
    "Out of sample and after costs. p is against the hardest baseline, corrected for picking among these "
    "candidates (StepM). DSR, the deflated Sharpe ratio, is the confidence of beating cash alone."
)


def show_comparison(summary: Mapping[str, Any]) -> None:
    """Print the verdict and the ranking."""
    say(summary["sentence"], TONES[summary["verdict"]])
    table(HEADER, _rows(summary))
    say(KEY, "dim")


def comparison_html(summary: Mapping[str, Any]) -> str:
    """The same with the notes, for a notebook."""
    return fragment([summary["sentence"], Table(HEADER, _rows(summary), caption=KEY), Bullets(summary["notes"])])


def _rows(summary: Mapping[str, Any]) -> list[list[str]]:
    rows = [
        [
            one["name"],
            *_cells(one["strategy"]),
            odds(one["p_value"]),
            number(one["deflated_sharpe"]),
            one["verdict"],
        ]
        for one in summary["ranking"]
    ]
    rows += [[RUNS[name], *_cells(run), "", "", "baseline"] for name, run in summary["baselines"].items()]
    if ceiling := summary["hindsight_ceiling"]:
        rows.append([RUNS["ceiling"], *_cells(ceiling), "", "", "ceiling"])
    return rows


def _cells(metrics: Mapping[str, Any]) -> list[str]:
    log_growth = -math.inf if metrics["ruined"] else metrics["log_growth"]
    return [multiple(log_growth), number(metrics["sharpe"]), percent(metrics["max_drawdown"])]
