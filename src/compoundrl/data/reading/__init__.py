"""From files and DataFrames to `Prices`, in stages that `reader` runs in this order.

sources    which files there are, and the options of each
tables/    bytes to named columns: a `Sheet`
times/     the sheet's rows with their times: a `Timeline`
assets/    columns to each asset's `Rows`, and rows to bars
parts      the files of one series as one
series     a feature file, as of each bar's close
resample   longer bars
join       all assets on one time axis

`vocabulary` holds what is known of vendors and languages.
"""
