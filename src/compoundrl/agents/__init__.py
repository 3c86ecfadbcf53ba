"""The agents, by family. Each is an `agent.Agent`, and is imported only when it is asked for."""

AGENTS = {
    "pool": "pool.agent:Pool",
    "exact": "exact:Exact",
    "q": "tabular.q:Q",
    "reinforce": "deep.reinforce:ReinforceAgent",
    "ppo": "deep.ppo:PPOAgent",
    "dqn": "deep.dqn:DQNAgent",
    "eg": "online.eg:ExponentiatedGradient",
    "ons": "online.ons:NewtonStep",
    "pamr": "online.pamr:PassiveAggressive",
    "sma": "rules.sma:MovingAverage",
    "fixed": "rules.fixed:Fixed",
    "trend": "rules.trend:Trend",
    "momentum": "rules.momentum:Momentum",
    "risk-parity": "rules.risk_parity:RiskParity",
}
"""Each agent's module in this package and its class, by its name."""
