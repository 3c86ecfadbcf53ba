"""Many candidates or symbols on the same terms, and verdicts that allow for the choice among them."""
