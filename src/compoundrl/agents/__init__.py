"""One file an agent, on shared networks and one training loop."""
