"""The share of the best possible gain that each deep agent takes in a default study of 60,000 bars.

python benchmarks/deep_gain.py [KIND ...]
"""

import sys
import time

import compoundrl as crl
from compoundrl.markets.simulated import simulate

KINDS = ("trend", "reversion", "time-of-day", "regimes")
AGENTS = [(agent, network) for network in ("mlp", "lstm") for agent in ("exact", "reinforce", "ppo")]

for kind in sys.argv[1:] or KINDS:
    market = simulate(kind, 60_000, seed=0, strength=0.1, volatility=0.01)
    print(f"{kind}: the best policy's Sharpe ratio is {market.best_sharpe:.3f} a bar")
    for agent, network in [*AGENTS, ("dqn", "mlp")]:
        began = time.process_time()
        result = crl.study(market.prices, agent=agent, network=network, features=market.features)
        share, seconds = market.gain_share(result.positions), time.process_time() - began
        print(f"  {agent:<10}{network:<6}{share:5.0%}  {result.verdict:<9}{seconds:4.0f} CPU s", flush=True)
