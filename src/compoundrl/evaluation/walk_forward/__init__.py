"""The study: what it runs, the fit for each fold, and the walk through them."""
