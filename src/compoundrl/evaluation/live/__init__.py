"""A saved policy on later prices: the signal, the orders, and the journal's record and account."""
