"""Reinforcement learning that maximises compound growth."""
