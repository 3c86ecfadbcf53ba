"""One block bootstrap, and the tests built on it."""
