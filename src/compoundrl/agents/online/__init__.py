"""Online portfolio rules, which update their weights at every close."""
