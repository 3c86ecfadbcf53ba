"""From the columns of a table to the bars of each asset in it."""
