"""A journal's day in the terminal."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compoundrl.report.terminal import say, table
from compoundrl.report.wording import VERDICTS, amount, number


def show_follow(summary: Mapping[str, Any], orders: Path, page: Path) -> None:
    """The account, its next orders and its status."""
    account = "Real account" if summary["account"] == "real" else "Paper account"
    time = str(summary["time"]).removesuffix("T00:00:00")
    say(
        f"{account} at the close of {time}: {number(summary['equity'])}, of which cash {number(summary['cash'])}",
        "bold",
    )
    rows = [
        [
            symbol,
            "buy" if one["units"] > 0 else "sell",
            amount(abs(one["units"])),
            amount(one["price"]),
            number(abs(one["value"])),
        ]
        for symbol, one in summary["orders"].items()
        if one["units"]
    ]
    if rows:
        table(["Next orders", "Side", "Units", "Last price", "Value"], rows)
    else:
        say("No orders. Keep what is held.")
    say(summary["status"]["sentence"], "bold red" if summary["status"]["name"] == "behind" else "")
    say(f"The study's verdict: {VERDICTS[summary['verdict']].lower()}")
    say(f"Orders:  {orders}")
    say(f"Journal: {page}")
