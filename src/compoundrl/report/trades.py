"""A study's trades, one row a fill of one asset."""

import numpy as np
import pandas as pd

from compoundrl.core.metrics import ROUNDING
from compoundrl.evaluation.judgement import Judgement


def trades_frame(study: Judgement, last: int | None = None) -> pd.DataFrame:
    """The out-of-sample trades, oldest first, or only the `last` ones.

    `time` is the bar of the fill, and `price` is adjusted as the study's prices are. `traded` and `position`
    are fractions of equity. `fee_bps` includes half the spread. `equity` is that before the fill, from 1.
    """
    run, account = study.strategy, study.strategy.account
    periods, assets = np.nonzero(abs(account.traded) > ROUNDING)
    if last is not None:
        periods, assets = periods[-last:], assets[-last:]
    traded, rows = account.traded[periods, assets], run.first_bar + periods
    return pd.DataFrame(
        {
            "time": run.fill_times[periods],
            "symbol": pd.Categorical.from_codes(assets, study.prices.symbols),
            "side": pd.Categorical.from_codes((traded > 0).astype(np.int8), ["sell", "buy"]),
            "price": run.venue.path[rows, assets],
            "traded": traded,
            "position": account.positions[periods, assets],
            "fee_bps": run.venue.fee[rows, assets] * 10_000,
            "equity": np.where(periods > 0, account.equity[periods - 1], 1.0),
        }
    )
