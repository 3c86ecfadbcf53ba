"""A forecast of a changing list of shares, neutral by sector."""

import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.portfolio.optimiser import LOOP

SYMBOLS = pd.Index([f"S{number}" for number in range(12)], name="symbol")
SECTORS = pd.DataFrame({"symbol": SYMBOLS, "group": ["banks", "mines", "shops"] * 4})
NEUTRAL = {"forecast": "alpha", "universe": "member", "instruments": SECTORS, "short": True, "max_group_net": 0.05}


def shares(bars, scale=1):
    random, days = np.random.default_rng(0), pd.bdate_range("2021", periods=bars, name="date")
    alpha = pd.DataFrame(random.normal(0, 0.005, (bars, 12)), days, SYMBOLS).ewm(halflife=20).mean()
    returns = alpha.shift(2).fillna(0) + random.normal(0, 0.015, (bars, 12))
    member = pd.DataFrame(1.0 * (np.arange(bars)[:, None] // 100 != np.arange(12)), days, SYMBOLS)
    columns = {"close": 100 * (1 + returns).cumprod(), "alpha": scale * alpha, "member": member}
    return pd.concat(columns, axis=1).stack().reset_index()


def test_the_orders_do_not_depend_on_whether_the_optimiser_is_compiled(monkeypatch):
    found = []
    for run in (LOOP.function, LOOP.compiled):
        monkeypatch.setattr(LOOP, "for_work", lambda cells, run=run: run)
        found.append(crl.study(shares(400), folds=1, **NEUTRAL).positions[SYMBOLS].to_numpy())
    assert found[0] == pytest.approx(found[1], abs=1e-6, nan_ok=True)


def test_the_orders_do_not_hang_on_the_last_digit_of_the_prices():
    """Limits that bind exactly leave positions of 1e-17, and rows that are broken by as much."""
    prices, tight = shares(700), NEUTRAL | {"max_group_net": 0.0, "max_weight": 0.1}
    first, *others = (
        crl.study(prices.assign(close=prices.close * unit), folds=1, **tight).positions[SYMBOLS].to_numpy()
        for unit in (1, 1.1, 1.3)
    )
    for other in others:
        assert other == pytest.approx(first, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize("scale", [1, 100])
def test_a_forecast_in_percent_is_noted(scale):
    notes = crl.study(shares(200, scale), folds=1, **NEUTRAL).notes
    assert any("far too large" in note for note in notes) == (scale == 100)
