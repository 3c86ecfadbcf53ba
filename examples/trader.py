"""A trader's daily job: a broker's export in, the next orders out, with the real fills kept in a journal.

It drives the command, as a scheduled script would. Only `broker_export` and `broker_fill` are make-believe.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from compoundrl.markets import simulate

MARKET = simulate("trend", 3000, seed=3, strength=0.3, volatility=0.01).prices.to_frame()  # a planted edge
MARKET.index = pd.bdate_range(end="2025-06-27", periods=len(MARKET))
MARKET["open"] *= np.random.default_rng(0).lognormal(0, 0.001, len(MARKET))  # the night moves prices too
MARKET *= 50 / MARKET.close.iloc[-1]


def broker_export(path, bars):
    """A German broker's file: a title, newest first, day first, semicolons and decimal commas."""
    table = bars[::-1].rename(columns={"open": "Eröffnung", "close": "Schluss"})
    text = table.to_csv(sep=";", decimal=",", float_format="%.6f", date_format="%d.%m.%Y", index_label="Datum")
    path.write_text(f"Kursexport Musterfonds\n{text}", encoding="utf-8")


def broker_fill(day, units):
    """A little worse than the open, and with a commission."""
    return f"{day},fund,{units},{MARKET.open[day] * (1 + 3e-4 * np.sign(units)):.4f},1\n"


def compoundrl(*arguments):
    """The command's JSON. Its notes and errors go to standard error, and a failure stops the script."""
    command = [sys.executable, "-m", "compoundrl", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


with tempfile.TemporaryDirectory() as folder:
    export, fills, study = (Path(folder, name) for name in ("fund.csv", "fills.csv", "fund-study"))

    # Once: would it have paid, in this account and at this broker?
    broker_export(export, MARKET[:"2025-06-24"])
    summary = compoundrl("study", export, "--equity", 50_000, "--lot", 1, "--commission", 1, "--out", study)
    print(summary["sentence"])
    if summary["verdict"] != "edge":
        sys.exit("Nothing to trade.")

    # Every evening: the last month of prices, and the fills so far.
    filled, units = "", 0
    for today in ("2025-06-24", "2025-06-25", "2025-06-26"):
        broker_export(export, MARKET[:today].tail(20))
        filled += broker_fill(today, units) if units else ""
        fills.write_text(f"time,symbol,units,price,cost\n{filled}")
        day = compoundrl("follow", study, export, "--fills", fills)
        if not day["time"].startswith(today):
            sys.exit(f"The export ends at {day['time']}, not today. No order.")
        units = day["orders"]["fund"]["units"]
        print(f"{today}: equity {day['equity']:,.2f}. Order: {units:+,.0f} units. {day['status']['sentence']}")
