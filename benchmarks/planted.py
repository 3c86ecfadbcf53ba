"""The default agent on signals that were planted in real returns: python benchmarks/planted.py PANEL SECTION...

PANEL is a wide table of daily share prices, which is not part of this repository. The sign of each whole day is
flipped at random, which keeps the covariances, tails and storms and removes every real edge. Effects of drawn columns
are then added, so the expected growth of any positions is known. Sections: gains, peers, ablation, speed, scale.
"""

import sys
import tempfile
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from real_markets import print_header, print_row, timed
from run import PEERS, install
from scipy.signal import lfilter

import compoundrl as crl
from compoundrl.books.history import History
from compoundrl.portfolio import risk
from compoundrl.portfolio.optimiser import View, optimised
from compoundrl.settings.study import Settings
from compoundrl.strategies.signals import evidence, model, scores

FEE, YEAR, SEEDS = 1e-3, 252, range(100, 104)
HALF_LIVES = np.array([1, 2, 5, 10, 20, 40, 60, 120, 180, 250])
COLUMNS = tuple(f"x{place}" for place in range(len(HALF_LIVES)))
MARKETS = {
    "Three signals, long and short to a leverage of 2": ("three", 0, 2),
    "The same on a rising market": ("three", 0.08, 2),
    "The same, long only": ("three", 0.08, 1),
    "One weak signal, long only": ("weak", 0.08, 1),
    "One slow signal that is published monthly": ("monthly", 0, 2),
    "Three signals, each under as much noise": ("noisy", 0, 2),
    "A product and a size of columns": ("product", 0, 2),
    "A wave and a threshold in columns": ("wave", 0, 2),
    "No signal: growth a year": ("none", 0, 2),
}


@cache
def real_returns():
    prices = pd.read_csv(sys.argv[1], index_col=0, parse_dates=True).iloc[-5400:]
    return prices.loc[:, prices.notna().mean() > 0.97].iloc[:, :60].ffill().pct_change().fillna(0).clip(-0.25, 0.25)


@dataclass
class Market:
    kind: str
    premium: float
    leverage: float
    seed: int

    def __post_init__(self):
        rng, real, kept = np.random.default_rng(self.seed), real_returns(), 0.5 ** (1 / HALF_LIVES)
        self.noise = real.to_numpy() * rng.choice([-1, 1], (len(real), 1))
        volatility = np.sqrt((real**2).ewm(halflife=60).mean().clip(lower=1e-5)).to_numpy()
        x = [
            lfilter([np.sqrt(1 - k * k)], [1, -k], rng.normal(size=(1000 + len(real), real.shape[1])), 0) for k in kept
        ]
        self.x = x = [column[1000:] for column in x]
        fast, middle, slow = rng.integers(1, 4), rng.integers(4, 7), rng.integers(7, 10)
        if self.kind == "monthly":
            x[middle] = x[middle][np.arange(len(real)) // 21 * 21]
        effects = {  # each with its autocorrelation, or nearly
            "three": [(size * x[at], kept[at]) for size, at in ((0.02, fast), (0.012, middle), (0.008, slow))],
            "weak": [(0.01 * x[middle], kept[middle])],
            "monthly": [(0.04 / np.sqrt(21) * x[middle], kept[middle])],
            "product": [(0.02 * x[middle] * np.sign(x[slow]), kept[middle]), (0.025 * (abs(x[3]) - 0.8), kept[3] ** 2)],
            "wave": [(0.028 * np.sin(2 * x[middle]), kept[middle] ** 4), (0.036 * (x[3] > 0.5) * x[slow], kept[3])],
            "none": [(0 * volatility, 0.5)],
        }
        effects["noisy"] = effects["three"]
        self.effects = [(rng.choice([-1, 1]) * effect * volatility, kept) for effect, kept in effects[self.kind]]
        self.mean = sum(effect for effect, _ in self.effects) + self.premium / YEAR
        # A decision fills at the next close, and earns the return after that.
        self.returns = self.noise + np.pad(self.mean[:-2], ((2, 0), (0, 0)))
        if self.kind == "noisy":  # of which the trader who knows the effects is free
            self.x = x = [column + rng.normal(size=column.shape) for column in x]
        tables = {"close": 100 * np.cumprod(1 + self.returns, axis=0), **dict(zip(COLUMNS, x, strict=True))}
        self.frame = pd.concat({name: pd.DataFrame(t, real.index, real.columns) for name, t in tables.items()}, axis=1)
        self.options = {"fee_bps": 1e4 * FEE, "max_weight": 0.1, "max_leverage": self.leverage, "features": COLUMNS}
        self.options |= {"short": self.leverage > 1, "cash_rate": 0, "borrow_rate": 0}
        self.half = len(real) // 2

    def growth(self, orders):
        """To be expected in a year of `orders` at the last bars, NaN for none."""
        held, total = np.zeros(orders.shape[1]), 0.0
        for bar, order in enumerate(orders[:-2], len(self.mean) - len(orders)):
            position = np.where(np.isnan(order), held, order)
            total += self.mean[bar] @ position - (self.noise[bar + 2] @ position) ** 2 / 2
            total -= FEE * abs(position - held).sum()
            held = position * (1 + self.returns[bar + 2]) / (1 + position @ self.returns[bar + 2])
        return YEAR * total / len(orders)

    @cached_property
    def history(self):
        return History.of(crl.read_prices(self.frame, trust="all"), Settings(**self.options), COLUMNS)

    def traded(self, mean, horizon):
        """The optimiser's orders in the later half, for a trader who is told the premium."""
        view = View(0 * mean[self.half :], mean[self.half :] + self.premium / YEAR, horizon)
        return optimised(view, self.history, self.half, None, Settings(**self.options), {})

    @cached_property
    def best(self):
        """The growth of a trader who knows the effects, at the best of four speeds."""
        means = {bars: sum(e / (bars - (bars - 1) * kept) for e, kept in self.effects) for bars in (4, 7, 12, 20)}
        return max(self.growth(self.traded(mean, bars)) for bars, mean in means.items())

    def share(self, orders):
        if self.kind == "none":
            return self.growth(orders)
        passive = self.growth(np.full(orders.shape, 1 / orders.shape[1])) if self.premium else 0.0
        return (self.growth(orders) - passive) / (self.best - passive)

    def ours(self):
        return crl.study(self.frame, trust="all", **self.options).positions.iloc[:, 1:].to_numpy()

    def yearly(self, forecast):
        """The orders for `forecast(columns, returns in volatilities, later columns)`, fitted anew each year."""
        volatility, x = risk.volatility(self.history, slice(None)), np.dstack(self.x)
        outcomes, mean = (self.history.returns / volatility).clip(-5, 5), np.zeros(self.mean.shape)
        outcomes -= outcomes.mean(axis=1, keepdims=True)
        for first, stop in pairwise([*range(self.half, len(x), YEAR), len(x)]):
            past = slice(20, first - 2)
            mean[first:stop] = forecast(x[past].reshape(-1, len(COLUMNS)), outcomes[past].ravel(), x[first:stop])
        return self.traded(mean * volatility, 1 / 0.15)

    def regression(self):
        """Each column's slope, shrunk by its t-statistic, at one speed that was picked on these markets."""

        def forecast(x, y, later):
            slopes = y @ x / len(x)
            slopes *= (1 - y.var() / len(x) / slopes**2).clip(min=0)
            return later @ (slopes * 0.15 / (1 - 0.85 * 0.5 ** (1 / HALF_LIVES)))

        return self.yearly(forecast)

    def network(self):
        """A network of two layers for all assets, trained on growth's second-order form and scaled on held-out rows."""
        import equinox as eqx
        import jax
        import optax

        net, adam = (
            eqx.nn.MLP(len(COLUMNS), "scalar", 32, 2, key=jax.random.key(0)),
            optax.adamw(2e-3, weight_decay=0.3),
        )
        state, rng = adam.init(eqx.filter(net, eqx.is_array)), np.random.default_rng(0)

        @eqx.filter_jit
        def step(net, state, x, y):
            gradient = eqx.filter_grad(lambda net: ((jax.vmap(net)(x) / 10 - y) ** 2).mean())(net)
            updates, state = adam.update(gradient, state, eqx.filter(net, eqx.is_array))
            return eqx.apply_updates(net, updates), state

        def forecast(x, y, later):
            nonlocal net, state
            cut = len(x) - YEAR * later.shape[1]
            for rows in rng.integers(cut, size=(300, 4096)):
                net, state = step(net, state, x[rows], y[rows])
            held_out, found = (np.asarray(jax.vmap(net)(one.reshape(-1, len(COLUMNS)))) for one in (x[cut:], later))
            scale = max(np.polyfit(held_out, y[cut:], 1)[0], 0)
            return scale * (found - held_out.mean()).reshape(later.shape[:2])

        return self.yearly(forecast)

    def peer(self, learner):
        """cvxportfolio's orders, and the seconds that it took from start to exit."""
        install("cvxportfolio")
        with tempfile.TemporaryDirectory() as folder:
            self.frame.to_pickle(file := Path(folder) / "market.pickle")
            script, python = Path(__file__).with_name("planted_cvxportfolio.py"), PEERS / "cvxportfolio/bin/python"
            seconds = timed([python, script, file, learner, str(self.premium), str(self.leverage)])
            return np.load(file.with_name("weights.npy")), seconds


def table(methods, seeds=SEEDS):
    """Each cell is the mean, and the least, over the draws."""
    print_header("Market", *methods)
    for name, terms in MARKETS.items():
        markets = [Market(*terms, seed) for seed in seeds]
        found = np.array([[market.share(method(market)) for market in markets] for method in methods.values()])
        form = "{:.2%}" if terms[0] == "none" else "{:.2f}"
        print_row(name, *(form.format(row.mean()) + f" ({form.format(row.min())})" * (len(row) > 1) for row in found))


def gains():
    table({"Default agent": Market.ours})


def peers():
    """Ridge regression, or LightGBM where the effects are not linear."""

    def orders(market):
        return market.peer("LightGBM" if market.kind in ("product", "wave") else "ridge")[0]

    table({"cvxportfolio": orders}, SEEDS[:1])


def ablation():
    def changed(module, **values):
        def orders(market):
            with mock.patch.multiple(module, **values):
                return market.ours()

        return orders

    methods = {
        "Default agent": Market.ours,
        "Speed not learned": changed(model, STEP=1.0),
        "No filter": changed(scores, LARGEST_GAIN=0.0),
        "Linear only": changed(evidence, apart=lambda gradient, *_: 0 * gradient),
        "No doubt": changed(evidence, DOUBT=1e-3),
        "Full Kelly": changed(model, AVERSION=1.0),
        "Shrunk regression": Market.regression,
        "Network": Market.network,
    }
    table(methods, SEEDS[:1])


def study_command(frame, folder, *options):
    frame.stack().rename_axis(["date", "symbol"]).reset_index().to_parquet(file := Path(folder) / "market.parquet")
    features = ",".join(frame.columns.unique(0)[1:])
    terms = "--fee-bps", "10", "--short", "--max-leverage", "2", "--features", features, *options
    return [sys.executable, "-m", "compoundrl", "study", file, *terms, "--out", Path(folder) / "study"]


def speed():
    """From process start to exit, the report included."""
    market = Market("three", 0, 2, SEEDS[0])
    with tempfile.TemporaryDirectory() as folder:
        command = study_command(market.frame, folder, "--max-weight", "0.1")
        ours, theirs = min(timed(command) for _ in range(2)), market.peer("ridge")[1]
    print_header("", "Seconds", "Processor seconds")
    print_row("compoundrl", *(f"{one:.1f}" for one in ours))
    print_row("Ridge and cvxportfolio", *(f"{one:.1f}" for one in theirs))
    print_row("Ratio", *(f"{other / one:.1f}×" for one, other in zip(ours, theirs, strict=True)))


def scale():
    """5,000 days of 20 columns in single precision, two of which have an effect."""
    print_header("Assets", "Seconds", "Processor seconds", "GB")
    for assets in map(int, sys.argv[3:] or (300, 1000, 3000)):
        rng, shape = np.random.default_rng(0), (5000, assets)
        x = [lfilter([0.2], [1, -0.98], rng.standard_normal(shape, np.float32), 0).astype("f4") for _ in range(20)]
        returns = rng.normal(0, 0.01, (5000, 1)) + 0.02 * (rng.normal(size=shape) + np.roll(x[0] + x[1], 2, 0) / 100)
        tables = {"close": 100 * np.cumprod(1 + returns, axis=0)} | {f"x{place}": one for place, one in enumerate(x)}
        days, symbols = pd.bdate_range("2005", periods=5000), [f"S{place}" for place in range(assets)]
        frame = pd.concat({name: pd.DataFrame(one, days, symbols) for name, one in tables.items()}, axis=1)
        with tempfile.TemporaryDirectory() as folder:
            command = study_command(frame, folder, "--max-weight", "0.02")
            del x, tables, frame
            seconds = timed(["time", "-f", "%M", "-o", peak := Path(folder) / "peak", *command])
            print_row(f"{assets:,}", *(f"{one:.0f}" for one in seconds), f"{int(peak.read_text()) / 2**20:.1f}")


if __name__ == "__main__":
    for section in (word for word in sys.argv[2:] if not word.isdigit()):
        print(f"# {section}", flush=True)
        globals()[section]()
