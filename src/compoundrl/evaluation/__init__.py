"""From positions to a verdict, and from a study to orders. `backtest` executes them for every subpackage."""
