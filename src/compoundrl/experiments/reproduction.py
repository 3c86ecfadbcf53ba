"""What an experiment gives."""

from dataclasses import dataclass
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Reproduction:
    """The headline numbers as JSON, and by name the numbers behind every figure."""

    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame]
