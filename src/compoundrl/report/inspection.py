"""What the reader understood, for the terminal."""

from collections.abc import Mapping
from typing import Any

from compoundrl.report.terminal import say, table
from compoundrl.report.wording import amount

UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))
SHOWN = 25
"""The most assets or jumps that are listed."""


def show_inspection(found: Mapping[str, Any]) -> None:
    """Print the record of `inspect`."""
    spans = [
        (
            symbol,
            f"{span['rows']:,}",
            *(_cell(span[key]) for key in ("first_time", "last_time", "first_close", "last_close")),
        )
        for symbol, span in found["assets"].items()
    ]
    table(("symbol", "rows", "from", "to", "first close", "last close"), spans[:SHOWN])
    if len(spans) > SHOWN:
        say(f"And {len(spans) - SHOWN:,} more symbols; --json lists all.")
    table(("", ""), [(name, value) for name, value in _facts(found).items() if value])
    if jumps := found["jumps"]:
        largest = sorted(jumps, key=lambda jump: -max(jump["ratio"], 1 / jump["ratio"]))[:SHOWN]
        rows = [(jump["symbol"], _cell(jump["time"]), f"{jump['ratio'] - 1:+.1%}") for jump in largest]
        table(("jump in", "at", "move"), rows)
    for note in found["notes"]:
        say(f"Note: {note}")


def _facts(found: Mapping[str, Any]) -> dict[str, str]:
    gaps, seconds = found["gaps"], found["bar_seconds"]
    facts = {
        "columns": ", ".join(
            role if name.lower() == role else f"{role} = {name}" for role, name in found["columns"].items()
        ),
        "for --features": ", ".join(found["other_columns"][:SHOWN]),
        "bar length": "unknown: the times are row numbers" if seconds is None else _duration(seconds),
        "bars a year": f"{found['bars_per_year']:,.1f}" if found["bars_per_year"] else "",
        "gaps": "none" if seconds else "",
    }
    if gaps["count"]:
        longest = f"{_duration(gaps['longest_seconds'])} after {_cell(gaps['longest_after'])}"
        facts["gaps"] = f"{gaps['count']:,}; the longest is {longest}"
    for name in ("dropped_rows", "repeated_rows", "crossed_quotes"):
        facts[name.replace("_", " ")] = f"{found[name]:,}" if found[name] or name == "dropped_rows" else ""
    return facts


def _duration(seconds: float) -> str:
    unit, size = next((pair for pair in UNITS if seconds >= pair[1]), UNITS[-1])
    return f"{amount(seconds / size, 3)} {unit}{'' if seconds == size else 's'}"


def _cell(value: object) -> str:
    return f"{value:.8g}" if isinstance(value, float) else str(value).removesuffix("T00:00:00")
