"""The walk-forward study and its verdict."""
