"""From files and DataFrames to `Prices`."""
