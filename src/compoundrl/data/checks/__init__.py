"""Whether a trader could have had these prices."""
