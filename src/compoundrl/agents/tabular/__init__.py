"""The paper's Q-learning, its rivals, and exact solutions of an MDP."""
