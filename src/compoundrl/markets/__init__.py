"""What agents act in: return-based MDPs, simulated markets with a known optimum, and price history."""

from compoundrl.markets.simulated import SimulatedMarket, simulate

__all__ = ["SimulatedMarket", "simulate"]
