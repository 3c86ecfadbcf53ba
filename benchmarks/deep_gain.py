"""The share of the best possible gain that each agent that learns takes in a default study of 60,000 bars.

python benchmarks/deep_gain.py [KIND[:SEED] ...] [AGENT ...]
"""

import sys
import time

import compoundrl as crl
from compoundrl.markets.simulated import simulate

MARKETS = ("trend", "reversion", "time-of-day", "regimes", "regimes:1000", "regimes:1001", "regimes:1002")
AGENTS = [f"{agent}:network={network}" for network in ("mlp", "lstm") for agent in ("exact", "reinforce", "ppo")]
AGENTS += ["dqn", "q", "pool"]

for name in [word for word in sys.argv[1:] if word not in AGENTS] or MARKETS:
    kind, _, seed = name.partition(":")
    market = simulate(kind, 60_000, seed=int(seed or 0), strength=0.1, volatility=0.01)
    print(f"{name}: the best policy's Sharpe ratio is {market.best_sharpe:.3f} a bar")
    for agent in [word for word in sys.argv[1:] if word in AGENTS] or AGENTS:
        began = time.process_time()
        result = crl.study(market.prices, agent=agent, features=market.features)
        share, seconds = market.gain_share(result.positions), time.process_time() - began
        print(f"  {agent:<24}{share:5.0%}  {result.verdict:<9}{seconds:4.0f} CPU s", flush=True)
