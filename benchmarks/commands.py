"""Wall time and peak memory of each command, and the time of its twin in Python.

    python benchmarks/commands.py [scale|huge]

A command is timed from process start to exit: first with an empty cache, then again on a file a few bars
longer, as on the next day. Its twin is called twice in the same way, in one new process with another empty
cache; the first call includes the imports. `scale` and `huge` instead time a first study of big files.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

COMMAND = Path(sysconfig.get_path("scripts")) / "compoundrl"
FILES = {
    "5,000 daily bars": {"bars": 5_000, "every": "B", "volatility": 0.01, "trend": 0},
    "20 assets by 5,000 days": {"bars": 5_000, "every": "B", "volatility": 0.01, "trend": 0, "assets": 20},
    "100,000 hourly bars": {"bars": 100_000, "every": "h", "volatility": 0.004},
}
SCALES = {
    "scale": {
        "200,000 one-minute bars": ("csv", {"bars": 200_000}),
        "2,000,000 one-minute bars": ("csv", {"bars": 2_000_000}),
        "100 assets by 5,000 days": ("csv", {"bars": 5_000, "every": "B", "volatility": 0.01, "assets": 100}),
        "500 assets by 5,000 days": ("csv", {"bars": 5_000, "every": "B", "volatility": 0.01, "assets": 500}),
        "3,000 assets by 5,000 days": ("parquet", {"bars": 5_000, "every": "B", "volatility": 0.01, "assets": 3000}),
    },
    "huge": {"20,000,000 one-minute bars": ("parquet", {"bars": 20_000_000})},
}
# Each command's twin. In both, # stands for the run: 0 or 1.
ON_FILES = {
    "inspect #.csv": "crl.inspect('#.csv')",
    "study #.csv --out study#": "crl.study('#.csv', out='twin#')",
    "backtest #.csv --positions study#/positions.csv": "crl.backtest('#.csv', 'study#/positions.csv')",
    "signal study# #.csv": "crl.load('study#').signal('#.csv')",
    "follow study0 #.csv": "crl.follow('twin0', '#.csv')",
    "compare #.csv --agents pool,sma:window=20..200..20": "crl.compare('#.csv', 'pool,sma:window=20..200..20')",
    "kelly #.csv": "crl.kelly('#.csv')",
}
ON_NOTHING = {
    "--help": None,
    "demo --out demo#": "list(demo(Path('twin#')))",
    **{
        f"reproduce {name} --out {name}#": f"crl.reproduce('{name}', out='twin-{name}#')" * (name != "blog")
        for name in ("wheels", "bonds", "risk", "blog")
    },
}
IMPORTS = {
    "demo": "from pathlib import Path; from compoundrl.api.demo import demo",
}
TWIN = """
from time import perf_counter
began = perf_counter()
import compoundrl as crl
{}
{}
between = perf_counter()
{}
print([between - began, perf_counter() - between])
"""


def write_prices(paths, bars, every="min", volatility=0.001, trend=0.15, assets=1):
    """OHLCV bars, or several assets' closes, with a hidden trend. Each file has 7 bars more than the last."""
    import numpy as np
    import pandas as pd
    from scipy.signal import lfilter

    random, shape, kept = np.random.default_rng(8), (bars + 7 * (len(paths) - 1), assets), 0.98
    hidden = lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.standard_normal(shape), axis=0)
    close = 100 * np.exp(volatility * (trend * hidden + random.standard_normal(shape)).cumsum(axis=0))
    if assets == 1:
        close = close[:, 0]
        opens, reach = np.r_[100, close[:-1]], 1 + volatility * random.random((2, len(close)))
        high, low = np.maximum(opens, close) * reach[0], np.minimum(opens, close) / reach[1]
        volume = random.integers(1, 10_000, len(close))
        frame = pd.DataFrame({"open": opens, "high": high, "low": low, "close": close, "volume": volume})
    else:
        frame = pd.DataFrame(close).add_prefix("S")
    frame.insert(0, "time", pd.date_range("1985-01-01", periods=len(frame), freq=every))
    for number, path in enumerate(paths):
        rows = frame[: bars + 7 * number]
        if path.suffix == ".parquet":
            rows.to_parquet(path, index=False)
        else:
            rows.to_csv(path, index=False, float_format="%.8g")


def make_files(paths, market):
    """Write them in another process, since a child's peak memory starts from its parent's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(write_prices, paths, **market).result()


def timed(arguments, folder, cache):
    """The wall seconds, peak megabytes and output of a process."""
    environment = os.environ | {"XDG_CACHE_HOME": str(cache)}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, arguments))} exited with {process.returncode}:\n{errors.read()}")
        return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, output.read()


def twice(command, folder):
    """A first and a second run of `command`, which share a new cache."""
    with tempfile.TemporaryDirectory() as cache:
        return [timed([COMMAND, *command.replace("#", run).split()], folder, cache) for run in "01"]


def twin_seconds(name, call, folder):
    script = TWIN.format(IMPORTS.get(name, ""), *(call.replace("#", run) for run in "01"))
    with tempfile.TemporaryDirectory() as cache:
        return json.loads(timed([sys.executable, "-c", script], folder, cache)[2].splitlines()[-1])


def show(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def show_header(*cells):
    show(*cells)
    show(*["---"] * len(cells))


def show_commands(commands, label, folder):
    for command, call in commands.items():
        name = " ".join(command.split()[: 2 if command.startswith("reproduce") else 1])
        seconds, megabytes, _ = zip(*twice(command, folder), strict=True)
        twin = [f"{one:.2f}" for one in twin_seconds(name, call, folder)] if call else ["", ""]
        show(f"`{name}`", label, *(f"{one:.2f}" for one in seconds), f"{max(megabytes):,.0f}", *twin)


def every_command():
    show_header("Command", "Input", "First, s", "Second, s", "Peak MB", "Python first, s", "Python second, s")
    for label, market in FILES.items():
        with tempfile.TemporaryDirectory() as folder:
            make_files([Path(folder, f"{run}.csv") for run in "01"], market)
            show_commands(ON_FILES, label, folder)
    with tempfile.TemporaryDirectory() as folder:
        show_commands(ON_NOTHING, "", folder)


def big_studies(files):
    show_header("Study of", "Seconds", "Peak MB", "Verdict")
    for label, (suffix, market) in files.items():
        with tempfile.TemporaryDirectory() as folder:
            make_files([path := Path(folder, f"prices.{suffix}")], market)
            seconds, megabytes, output = timed([COMMAND, "study", path, "--json"], folder, Path(folder, "cache"))
        show(label, f"{seconds:.1f}", f"{megabytes:,.0f}", json.loads(output)["verdict"])


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            every_command()
        case [name] if name in SCALES:
            big_studies(SCALES[name])
        case _:
            sys.exit(__doc__)
