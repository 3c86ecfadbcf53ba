"""How often the checks refuse honest prices, and how often they catch false ones.

    python benchmarks/checks.py [--draws 40] [--seed 1000] [FILE ...] [FOLDER ...]

Each FILE of real, tradable prices is also checked whole, column by column, in parts, and resampled. Each FOLDER holds
one share's daily prices in each CSV file. Where those have a `Close` as quoted beside an `Adj Close`, the two tell of
splits, and the checks must find each again without the second. Each is sought in a year of quoted prices.

The folders behind docs/checks.md are Yahoo and Nasdaq exports from the GitHub repositories shankhs/StockMarketAnalysis
(600 files), dieperdev/nasdaq-stock-data (500), dsturdy/Factor_Attribution (400, closes alone),
finnbergquist/Stock-Trader-Neural-Net (200) and ChenluJi/saaaaab (88 in biotechnology; 7 more could not be read).
Every refusal of theirs counts as a false alarm, although vendors do miss splits. Of the 67 bars that were
overwritten as bad prints, 7 had volume.

Short files are refused less often: at 500 bars, unnamed indicators and a month's last close as a feature can always
pass.
"""

import argparse
import contextlib
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from price_forms import CORRECTED, FALSE, HONEST

import compoundrl as crl
from compoundrl.data.checks.trading import corrected
from compoundrl.data.reading.reader import read_tradable

LENGTHS = (500, 2000, 8000)


def outcome(source):
    """The corrected prices, or the refusal."""
    try:
        names = getattr(source, "columns", ())
        return read_tradable(
            source, features=["x"] * ("x" in names), wide=(len(names) > 1 and "close" not in names) or None
        )
    except crl.InputError as refusal:
        return str(refusal)


def is_disturbed(frame):
    prices = outcome(frame)
    return isinstance(prices, str) or not prices.fillable.all()


def is_caught(frame, check):
    return f"--{'splits accept' if check == 'splits' else f'trust {check}'}" in str(outcome(frame))


def share_without_fill(frame, true):
    prices = outcome(frame)
    return 1.0 if isinstance(prices, str) else 1 - prices.fillable[frame["close"] != true["close"], 0].mean()


def table(title, forms, measure, draws, seed):
    print(f"\n| {title} | {' | '.join(f'{length:,} bars' for length in LENGTHS)} |\n|---|{'--:|' * len(LENGTHS)}")
    for name, form in forms.items():
        shares = [
            np.mean([measure(form, np.random.default_rng([seed, draw, length]), length) for draw in range(draws)])
            for length in LENGTHS
        ]
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)


def parts(path):
    """A file's prices whole and resampled, and each asset alone in runs of 300, 1,000 and 3,000 bars."""
    whole = crl.read_prices(path)
    yield whole
    for bar in ("5min", "1h", "1d", "1w", "1mo"):
        with contextlib.suppress(crl.InputError):
            yield crl.read_prices(whole, bar=bar)
    for length in (300, 1000, 3000):
        for start in range(0, min(len(whole), 30_000) - length + 1, length):
            frame = whole[start : start + length].to_frame()
            if len(whole.symbols) == 1:
                yield frame
                continue
            closes = frame["close"].dropna(axis=1, thresh=50)
            yield from [closes, *(closes[[symbol]].dropna() for symbol in closes)] if closes.shape[1] else ()


def alarms(folder):
    """How many of a folder's files are refused, and how many bars are overwritten. Unreadable files are left out."""
    counts = Counter()
    for path in sorted(folder.glob("*.csv")):
        try:
            read = crl.read_prices(path, splits="accept")
        except crl.InputError:
            counts["unreadable"] += 1
            continue
        counts.update(files=1, bars=len(read))
        if isinstance(found := outcome(path), str):
            counts["refused"] += 1
            print(f"{path}: {found[:160]}")
        overwritten = corrected(read).close != read.close
        counts["overwritten"] += int(overwritten.sum())
        if read.volume is not None:
            counts["overwritten with volume"] += int((overwritten & (read.volume > 0)).sum())
    return counts


def known_splits(folder):
    """Each split of 3 for 2 or more, either way: its ratio and day, and up to a year of quoted prices around it."""
    for path in sorted(folder.glob("*.csv")):
        if not {"Adj Close", "Open", "Volume"} <= set(pd.read_csv(path, nrows=0)):
            continue
        frame = pd.read_csv(path, index_col=0, parse_dates=True).sort_index()
        adjusted, frame = (
            frame["Adj Close"],
            frame[["Open", "High", "Low", "Close", "Volume"]].rename(columns=str.lower),
        )
        changes = np.log(adjusted.where(adjusted > 0.2) / frame["close"]).diff()
        # Where the adjusted close leaps as well, the vendor has misplaced the split.
        at = np.flatnonzero((changes.abs() > 0.39) & (np.log(adjusted).diff().abs() < 0.3))
        for bar in at:
            first, stop = max([bar - 125, 0, *at[at < bar]]), min([bar + 125, *at[at > bar]])
            yield np.exp(changes.iloc[bar]), str(frame.index[bar].date()), frame[first:stop]


@np.errstate(divide="ignore")
def splits_found(folders):
    """The share of known splits that stop a run, by their size and by the columns that are given."""
    forms = {"All columns": slice(None), "Closes alone": ["close"]}
    found = [
        {"split": "reverse" if ratio < 1 else "3 for 2" if ratio < 1.75 else "2 for 1 or more"}
        | {name: f"times its price at {day}" in str(outcome(frame.loc[:, kept])) for name, kept in forms.items()}
        for folder in folders
        for ratio, day, frame in known_splits(folder)
    ]
    return pd.DataFrame(found, columns=["split", *forms]).groupby("split").agg(["size", "mean"]).round(2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--draws", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1000)
    given = parser.parse_args()
    if given.draws:
        sizes = given.draws, given.seed
        table("Honest: refused or corrected", HONEST, lambda form, *draw: is_disturbed(form(*draw)), *sizes)
        table("False: refused", FALSE, lambda form, *draw: is_caught(form[1](*draw), form[0]), *sizes)
        table("False bars without a fill", CORRECTED, lambda form, *draw: share_without_fill(*form(*draw)), *sizes)
    if folders := [path for path in given.files if path.is_dir()]:
        print(pd.DataFrame({folder.name: alarms(folder) for folder in folders}).T.fillna(0).astype(int).to_string())
        print(splits_found(folders))
    outcomes = [(path, str(found)) for path in given.files if path.is_file() for found in map(outcome, parts(path))]
    refused = [(path, found) for path, found in outcomes if not found.startswith("Prices(")]
    for path, refusal in refused:
        print(f"{path}: {refusal}")
    print(f"\nOf {len(outcomes):,} real series and panels, {len(refused)} were refused.")


if __name__ == "__main__":
    main()
