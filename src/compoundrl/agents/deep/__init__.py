"""Agents that learn a network by policy gradients or Q-learning."""
