"""The blog's trader, and why it failed to learn."""
