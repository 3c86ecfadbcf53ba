"""The default agent's ladder, on which the data earns capacity. `compoundrl.agents.exact` climbs it."""
