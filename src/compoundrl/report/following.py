"""A journal's day in the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compoundrl.report.results import show_orders
from compoundrl.report.terminal import say
from compoundrl.report.wording import VERDICTS, day_or_time, number


def show_follow(summary: Mapping[str, Any], orders: Path, page: Path) -> None:
    """The account, its next orders and its status."""
    account = "Real account" if summary["account"] == "real" else "Paper account"
    equity = f"{number(summary['equity'])}, of which cash {number(summary['cash'])}"
    say(f"{account} at the close of {day_or_time(summary['time'])}: {equity}", "bold")
    show_orders(summary["orders"])
    say(summary["status"]["sentence"], "bold red" if summary["status"]["name"] == "behind" else "")
    say(f"The study's verdict: {VERDICTS[summary['verdict']].lower()}")
    say(f"Orders:  {orders}")
    say(f"Journal: {page}")
