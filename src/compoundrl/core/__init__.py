"""The mathematics as pure functions, and the settings that they take. Imports no JAX."""
