"""Learning on any problem, not only on prices: `learn` and `evaluate`."""
