"""From files and DataFrames to `Prices`, in stages that `reader` runs in this order.

sources    which files there are, and the parts of each series in them
files      bytes to text, grids or a DataFrame
tables     those to named columns, a `Sheet`, with `delimited` and `header`
times      the sheet's rows with their times: a `Timeline`
columns    which column is which, and whose
listing    each asset's `Rows`, with `numbers`, `money` and `returns`
bars       rows to bars
series     a feature file, as of each bar's close
alignment  longer bars, and all assets on one time axis

`vocabulary.toml` holds what is known of vendors and languages.
"""
