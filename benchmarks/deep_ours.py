"""Our side of deep_speed.py: whole fits, with their diagnostics and validation."""

from dataclasses import replace

import numpy as np
import pandas as pd
from deep_timing import FEE, report, task

from compoundrl.data.prices import Prices
from compoundrl.evaluation.strategy import Strategy
from compoundrl.markets.history import History

PPO = {"agent": "ppo", "window": 64, "batch": 64, "passes": 4, "minibatches": 8, "rollouts": 1}
# Our DQN takes no steps: it replays the history. An update on 64 transitions stands for the peers' 16 steps.
WORK = {
    "ppo": (PPO | {"updates": 256}, 64 * 64),
    "lstm": (PPO | {"updates": 64, "network": "lstm"}, 64 * 64),
    "dqn": ({"agent": "dqn", "window": 65, "batch": 1, "updates": 32_768}, 16),
}

work, features, returns = task()
options, steps = WORK[work]
strategy = Strategy.of(dict(options, widths=(64, 64), activation="relu", levels=3, seeds=1, fee_bps=FEE * 1e4))
agent, settings = strategy.agent, strategy.settings
close = np.cumprod(np.r_[1, 1, 1 + returns[:-2].astype(float)])[:, None]
history = History.of(Prices(time=pd.RangeIndex(len(close)), symbols=("X",), close=close), settings)
names = tuple(f"x{index}" for index in range(features.shape[1]))
history = replace(
    history, features=replace(history.features, names=names, built_in=features[:, None, :0], own=features[:, None])
)
past = history.past(len(history))
report(lambda: agent.fit(past, settings, 0), steps * agent.updates)
