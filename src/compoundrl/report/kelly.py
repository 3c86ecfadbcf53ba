"""The Kelly bet in the terminal."""

import math
from typing import Any

from compoundrl.report.terminal import say, table


def show_kelly(summary: dict[str, Any]) -> None:
    """The bet, how sure it is, its cautious versions, and growth against the size of the bet."""
    fraction, uncertainty, year = summary["fraction"], summary["uncertainty"], summary.get("bars_per_year")
    say(
        f"The growth-optimal bet is {_total(fraction)} of wealth. It grows by {_growth(summary['growth'], year)}.",
        "bold",
    )
    if uncertainty:
        _show_uncertainty(fraction, uncertainty, year)
    elif isinstance(fraction, dict):
        table(["Asset", "Fraction"], [[symbol, f"{weight:.4f}"] for symbol, weight in fraction.items()])
    bets = {f"{one['share']:g} × Kelly": one for one in (*summary["curve"], summary["fractional"])}
    if limited := summary["drawdown_limited"]:
        bets[f"Falls {100 * limited['limit']:g}% below its start with chance ≤ {limited['probability']:.3g}"] = limited
    if _total(fraction) != _total(0.0):
        ordered = sorted(bets.items(), key=lambda item: item[1]["share"])
        table(
            ["Bet", "Fraction", "Growth"],
            [[name, _total(one["fraction"]), _growth(one["growth"], year)] for name, one in ordered],
        )


def _show_uncertainty(fraction: Any, uncertainty: dict[str, Any], year: float | None) -> None:
    level, (low, high) = f"{uncertainty['level']:.0%}", (_growth(end, year) for end in uncertainty["growth"])
    say(f"In {level} of resampled histories this bet grows by between {low} and {high}.")
    if not isinstance(fraction, dict):
        say("In {} of them the best bet is between {:.3f} and {:.3f}.".format(level, *uncertainty["fraction"]))
        return
    rows = [
        [symbol, f"{fraction[symbol]:.4f}", f"{low:.3f} to {high:.3f}"]
        for symbol, (low, high) in uncertainty["fraction"].items()
    ]
    table(["Asset", "Fraction", f"Best in {level} of histories"], rows)


def _total(fraction: Any) -> str:
    """A bet's size; for several assets, the sum of the absolute weights."""
    return f"{sum(map(abs, fraction.values())) if isinstance(fraction, dict) else fraction + 0.0:.4f}"


def _growth(log_growth: float | None, bars_per_year: float | None) -> str:
    if log_growth is None:
        return "ruin"
    if bars_per_year and log_growth * bars_per_year < 5:  # beyond that a yearly figure says nothing
        return f"{math.expm1(log_growth * bars_per_year):.2%} a year"
    return f"{round(100 * math.expm1(log_growth), 10) + 0.0:.4g}% a period"
