"""Rules that learn nothing: the textbook policies, and the user's own."""
