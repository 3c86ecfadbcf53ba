"""skfolio's hierarchical risk parity over the later half of a file: real_markets_skfolio.py PRICES monthly|yearly

It is refitted on the five years before, in the assets that have prices throughout the last of them at least.
The weights go beside the prices. `real_markets.py` runs this in skfolio's own environment.
"""

import sys
from pathlib import Path

import pandas as pd
from skfolio.optimization import HierarchicalRiskParity

file = Path(sys.argv[1])
prices = pd.read_csv(file, index_col=0, parse_dates=True)
returns, half = prices.ffill(limit=10).pct_change(), prices.index[len(prices) // 2 :]
periods = half.to_period("M" if sys.argv[2] == "monthly" else "Y")
weights = {}
for time in half[~periods.duplicated()]:
    known = returns[time - pd.DateOffset(years=5) : time]
    listed = known.loc[:, known[time - pd.DateOffset(years=1) :].notna().all()].dropna()
    weights[time] = pd.Series(HierarchicalRiskParity().fit(listed).weights_, listed.columns)
pd.DataFrame(weights).T.reindex(columns=prices.columns).fillna(0).to_csv(file.with_name("weights.csv"))
