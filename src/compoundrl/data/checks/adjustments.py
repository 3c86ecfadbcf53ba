"""Prices whose changes are a holder's returns, from the columns that say what else happened."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Series: TypeAlias = dict[str, NDArray[np.float64]]
RANGE = ("open", "high", "low")


def with_adjusted_close(fields: Series) -> tuple[Series, str]:
    """`fields` with the adjusted close as the close, and the rest of each bar to match."""
    adjusted = fields["adj_close"]
    result = {role: values for role, values in fields.items() if role not in RANGE} | {"close": adjusted}
    raw = {role: fields[role] for role in RANGE if role in fields}
    given = {role: fields[f"adj_{role}"] for role in RANGE if f"adj_{role}" in fields}
    note = "Adjusted closes were used"
    if "close" in fields:
        factor = adjusted / fields["close"]
        scaled = {role: values * factor for role, values in raw.items()}
        return result | given | scaled, note + (", with open, high and low scaled to match." if raw else ".")
    inside = {"high", "low"} <= raw.keys() and not ((adjusted > raw["high"]) | (adjusted < raw["low"])).any()
    if given or inside or not raw:
        return result | (given or raw), note + "."
    return result, note + ". Open, high and low were left out: without the plain close they cannot be scaled."
