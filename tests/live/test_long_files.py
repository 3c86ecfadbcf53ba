import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.live import signal
from compoundrl.strategies.pool import agent


@pytest.mark.parametrize("options", [{}, {"target_volatility": 0.05}, {"rebalance": "1y"}])
def test_the_last_decision_on_a_long_file_is_that_of_going_through_all_bars(options, monkeypatch):
    returns = np.random.default_rng(0).normal(4e-4, 0.01, (1000, 3))
    prices = pd.DataFrame(100 * np.exp(returns.cumsum(axis=0)), pd.bdate_range("2018", periods=1000), [*"ABC"])
    study = crl.study(prices[:900], **options)
    whole = study.signal(prices)
    monkeypatch.setattr(signal, "LONG", 0)
    monkeypatch.setattr(agent, "REMEMBERED", 50)
    assert study.signal(prices).position == pytest.approx(whole.position, abs=1e-12)
