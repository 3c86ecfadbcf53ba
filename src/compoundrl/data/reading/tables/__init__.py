"""From bytes and DataFrames to named columns, and from their text to numbers."""
