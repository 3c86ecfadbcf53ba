import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import compoundrl as crl


@pytest.fixture(scope="session")
def forms():
    """The made-up files that the benchmark of the checks measures."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "price_forms.py")))


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def market(random):
    """600 days of a random walk that opens near its last close."""
    close = 100 * np.exp(random.normal(0, 0.01, 600).cumsum())
    opens = np.r_[100, close[:-1]] * np.exp(random.normal(0, 0.002, 600))
    return pd.DataFrame({"open": opens, "close": close}, pd.bdate_range("2020-01-01", periods=600))


@pytest.fixture
def held():
    """What 1 grows to in a frame's one asset, bought at the first fill or after the close of bar `first`."""

    def final_equity(frame, first=0, **options):
        orders = pd.Series([1.0], frame.index[first : first + 1])
        return crl.backtest(frame, orders, **{"fee_bps": 0} | options)["final_equity"]

    return final_equity
