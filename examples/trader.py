"""From a broker's export to tomorrow's order, and again the next day, with what the account really holds.

It drives the command, as a scheduled script would. Only `broker_export` and the fill are make-believe.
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


def broker_export(path, until):
    """A German broker's file: a title, newest first, day first, semicolons and decimal commas."""
    table = MARKET[:until][::-1].rename(columns={"open": "Eröffnung", "close": "Schluss"})
    text = table.to_csv(sep=";", decimal=",", float_format="%.4f", date_format="%d.%m.%Y", index_label="Datum")
    path.write_text(f"Kursexport Musterfonds\n{text}", encoding="cp1252", newline="")


def compoundrl(*arguments):
    """The command's JSON. Its notes and errors go to standard error, and a failure stops the script."""
    command = [sys.executable, "-m", "compoundrl", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def order(study, export, today, units, cash):
    """Whole units to buy at the next open; negative to sell."""
    prices = compoundrl("inspect", export)
    if not prices["last_time"].startswith(today):
        sys.exit(f"The export ends at {prices['last_time']}, not today. No order.")
    invested = units * prices["last_close"]
    equity = cash + invested
    signal = compoundrl("signal", study, export, "--holding", invested / equity, "--equity", equity)
    (wanted,) = signal["orders"].values()
    return int(wanted["units"])


with tempfile.TemporaryDirectory() as folder:
    export, study = Path(folder, "fund.csv"), Path(folder, "fund-study")

    # Once: would it have paid, at this broker's fee?
    broker_export(export, "2025-06-25")
    summary = compoundrl("study", export, "--fee-bps", 8, "--folds", 2, "--out", study)
    print(summary["sentence"])
    if summary["verdict"] != "edge":
        sys.exit("Nothing to trade.")

    # Every evening: a new export, and the account as the broker states it.
    units, cash = 0.4 * 50_000 // MARKET.close["2025-06-25"], 30_000.0
    for today, tomorrow in [("2025-06-25", "2025-06-26"), ("2025-06-26", "2025-06-27")]:
        broker_export(export, today)
        change = order(study, export, today, units, cash)
        print(f"{today}: holding {units:,.0f} units and {cash:,.2f} in cash. Order: {change:+,} units.")
        paid = change * MARKET.open[tomorrow]
        units, cash = units + change, cash - paid - 8e-4 * abs(paid)
