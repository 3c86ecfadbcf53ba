"""Figures as people read them. An undefined one is a dash."""

import math

import pandas as pd

from compoundrl.data.features import DAY
from compoundrl.data.prices import Prices

UNDEFINED = "–"
RUNS = {
    "strategy": "Strategy",
    "cash": "Cash",
    "buy_and_hold": "Buy-and-hold",
    "uniform": "Uniform rebalancing",
    "constant": "Constant position",
    "delayed": "Strategy, a bar late",
    "ceiling": "Hindsight ceiling",
}
LOGS = "in log growth, where 0.01 is about 1% and 0.69 a doubling"
VERDICTS = {"edge": "Edge", "fragile": "Fragile", "no-edge": "No edge"}


def number(value: float | None, form: str = ",.2f") -> str:
    """`value` in the format `form`, with a true minus sign."""
    return UNDEFINED if value is None or math.isnan(value) else format(value, form).replace("-", "−")


def percent(value: float | None, sign: str = "") -> str:
    """A fraction in per cent, with more digits where it is small. `sign` may be "+"."""
    if value is None or abs(value) < 5e-7:
        return UNDEFINED if value is None else "0%"
    if 0.9995 <= abs(value) < 1 and (value < 0 or not sign):  # only ruin may read as the loss of everything
        return number(math.copysign(0.999, value), ".1%")
    return number(value, f"{sign},.{1 if abs(value) >= 0.01 else 2 if abs(value) >= 0.001 else 4}%")


def multiple(log: float) -> str:
    """What equity was multiplied by, from its logarithm, which may be far beyond the range of floats."""
    if log == -math.inf:
        return "0 (ruin)"
    if -4 < log < 13:
        return f"{math.exp(log):,.{3 if log < 2.3 else 1}f}×"
    power = math.floor(log / math.log(10) + 0.002)
    return f"{math.exp(log - power * math.log(10)):.1f}e{power}×"


def change(log: float) -> str:
    """Log growth as a gain or a loss in per cent, or as a multiple where that would be too long."""
    return percent(math.expm1(log), "+") if -6 < log < 4.6 or log == -math.inf else multiple(log)


def pace(years: float | None) -> tuple[float, str]:
    """What to divide a span's log growth by, and the words for it. Under a year is not scaled up to one."""
    return (years, "a year") if years and years >= 0.99 else (1.0, "overall")


def odds(p_value: float) -> str:
    """A p-value, rounded up so that it never looks like passing a test that it failed."""
    return "< 0.001" if p_value < 0.001 else f"{math.ceil(p_value * 1000 - 1e-9) / 1000:.3f}"


def when(time: pd.Timestamp | int, prices: Prices) -> str:
    """The time of one of the bars of `prices`, no finer than they are long."""
    if not isinstance(time, pd.Timestamp):
        return f"row {time:,}"
    seconds = prices.bar_seconds or 0
    return time.strftime("%Y-%m-%d" + " %H:%M" * (seconds < 0.9 * DAY) + ":%S" * (seconds < 60))


def span(prices: Prices, first: int, last: int = -1) -> str:
    """From one bar to another."""
    return f"{when(prices.time[first], prices)} to {when(prices.time[last], prices)}"


def clipped(text: str, most: int = 48) -> str:
    """A user's words, cut to fit."""
    return text if len(text) <= most else text[: most - 1] + "…"
