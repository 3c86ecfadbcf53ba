"""Your own features and your own agent in the walk-forward study: judged, saved, loaded and traded."""

import tempfile
from dataclasses import dataclass

import numpy as np

import compoundrl as crl

# 1. Features are columns of the table. Each value must be known at its bar's close.
table = crl.markets.simulate("trend", 6000, strength=0.3, volatility=0.01).prices.to_frame()
table["momentum"] = table.close.pct_change(20)
table["stretch"] = table.close / table.close.rolling(50).mean() - 1
OWN = ["momentum", "stretch"]


# 2. An agent is two functions. All that it learns goes into the Fit, and none into the object.
@dataclass(frozen=True)
class Ridge:
    """Forecasts the return by ridge regression, and bets Kelly's fraction: the forecast over the variance."""

    penalty: float = 100.0

    def fit(self, past, settings, seed):
        inputs, returns = self.inputs(past), past.returns[:, 0]
        scale = inputs.std(axis=0)
        inputs = inputs / scale
        slopes = np.linalg.solve(inputs.T @ inputs + self.penalty * np.eye(len(OWN)), inputs.T @ returns)
        return crl.Fit("ridge", {"bet": slopes / scale / returns.var()})

    def decide(self, fit, seen, start, holding, settings):
        return self.inputs(seen)[start:] @ fit.tensors["bet"][:, None]  # the study applies the limits

    def inputs(self, bars):
        columns = [bars.features.names.index(name) for name in OWN]
        return np.nan_to_num(bars.features[:][:, 0, columns])  # NaN until a rolling window has filled


# 3. The same folds, costs, baselines and verdict as a built-in agent.
result = crl.study(table, agent=Ridge(), features=OWN, fee_bps=5)
print(result.summary["sentence"])
print(result.to_frame()[["final_equity", "sharpe", "max_drawdown", "turnover"]])

# 4. Trying several variants is a way to get lucky, and `compare` corrects for it.
comparison = crl.compare(table, {"light": Ridge(100), "heavy": Ridge(100_000)}, features=OWN)
print(comparison.to_frame()[["final_equity", "p_value", "verdict"]])

# 5. The folder holds what was learned, and no code, so loading takes the agent again.
with tempfile.TemporaryDirectory() as folder:
    result.save(folder)
    print(crl.load(folder, agent=Ridge()).signal(table, holding=0.5))
