"""From files to prices, causal features and walk-forward folds."""
