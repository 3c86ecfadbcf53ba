"""What a summary says of a pool's members."""

from typing import Any

import numpy as np
import pandas as pd

from compoundrl.agents.agent import Breakdown
from compoundrl.data.prices import stamp

MOST_TIMES = 200


def members_record(breakdown: Breakdown | None) -> dict[str, dict[str, Any]] | None:
    """Each member's stake, its share of the last decision's gross position, and its log growth a year on paper."""
    if breakdown is None:
        return None
    gross = abs(breakdown.positions).sum(axis=1)
    rows = zip(
        breakdown.members.items(), breakdown.stakes[-1], gross / (gross.sum() or 1), breakdown.growth, strict=True
    )
    return {
        name: {"does": does, "stake": stake, "share": share, "growth": growth}
        for (name, does), stake, share, growth in rows
    }


def stakes_record(breakdown: Breakdown | None, time: pd.Index) -> dict[str, list] | None:
    """Each member's stake at evenly spread reviews, the last bar among them."""
    if breakdown is None:
        return None
    rows = np.unique(np.linspace(0, len(breakdown.bars) - 1, MOST_TIMES).round().astype(int))
    stakes = dict(zip(breakdown.members, breakdown.stakes[rows].T.round(4).tolist(), strict=True))
    return {"time": [stamp(one) for one in time[breakdown.bars[rows]]], **stakes}
