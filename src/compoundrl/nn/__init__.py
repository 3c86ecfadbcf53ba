"""Networks, the optimiser's step, the training loop and compilation."""
