"""The formulas, as pure functions. Imports no JAX."""
