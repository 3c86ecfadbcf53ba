"""A study, a backtest and a signal in the terminal, each from its summary."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from compoundrl.report.terminal import note, say, table
from compoundrl.report.wording import RUNS, UNDEFINED, change, multiple, number, percent

TONES = {"edge": "bold green", "fragile": "bold yellow", "no-edge": "bold"}


def show_study(summary: Mapping[str, Any], folder: Path, files: Sequence[Path]) -> None:
    """The verdict, one table, and what to run next."""
    say(summary["sentence"], TONES[summary["verdict"]])
    _metrics({RUNS[name]: run for name, run in {"strategy": summary["strategy"], **summary["baselines"]}.items()})
    say(f"Traded by fold: {', '.join(summary['models'])}")
    say(f"Report:         {folder / 'report.html'}")
    say(f"Next position:  {shlex.join(['compoundrl', 'signal', str(folder), *map(str, files)])}")


def show_backtest(summary: Mapping[str, Any]) -> None:
    """The metrics."""
    _metrics({"Positions": summary})
    if summary["ruined"]:
        say("Ruined: equity reached zero.", "bold red")


def show_signal(summary: Mapping[str, Any]) -> None:
    """The position to take, and the verdict that it rests on."""
    say(f"Decided at the close of {summary['time']}, for the next fill, as shares of equity:", "bold")
    orders, rows = summary["orders"], []
    for symbol in summary["symbols"]:
        weights = [
            summary[key][symbol] if len(summary["symbols"]) > 1 else summary[key]
            for key in ("holding", "position", "trade")
        ]
        order = [number(orders[symbol]["value"], "+,.2f"), number(orders[symbol]["units"], "+,.6g")] if orders else []
        rows.append([symbol, percent(weights[0]), percent(weights[1]), percent(weights[2], "+"), *order])
    table(["", "Holding", "Position", "Trade", *(["Order", "Units"] if orders else [])], rows)
    if summary["holding_assumed"]:
        say("The holding is what the policy would hold by now. Give yours with --holding.")
    say(summary["sentence"], TONES[summary["verdict"]])


def show_notes(summary: Mapping[str, Any]) -> None:
    """The notes, and what went wrong in training, on standard error."""
    findings = [finding for fold in summary.get("folds", ()) for finding in fold["findings"]]
    for line in (*summary["notes"], *findings[-2:]):
        note(line)


def _metrics(runs: Mapping[str, Mapping[str, Any]]) -> None:
    rows = [
        [
            name,
            multiple(float("-inf") if run["ruined"] else run["log_growth"]),
            # Less than a year is not scaled up to one, as in the report.
            change(run["log_growth"] / run["years"])
            if (run["years"] or 0) >= 0.99 and not run["ruined"]
            else UNDEFINED,
            number(run["sharpe"]),
            percent(run["max_drawdown"]),
            number(run["turnover"], ",.1f"),
        ]
        for name, run in runs.items()
    ]
    table(["", "Final equity", "A year", "Sharpe", "Drawdown", "Turnover"], rows)
