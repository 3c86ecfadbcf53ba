from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compoundrl as crl
from compoundrl.books.history import History
from compoundrl.data.prices import Prices
from compoundrl.markets import simulate
from compoundrl.settings.study import Settings
from compoundrl.strategies.runner import Runner


@given(st.integers(0, 10**6), st.sampled_from([None, "1w"]))
def test_a_runner_that_is_stored_between_any_stretches_orders_and_holds_the_same(seed, rebalance):
    rng, settings = np.random.default_rng(seed), Settings(rebalance=rebalance)
    close = np.exp(rng.normal(0, 0.02, (60, 3)).cumsum(axis=0))
    close[rng.integers(25, 58, 4), 0] = np.nan
    history = History.of(Prices(time=pd.bdate_range("2020", periods=60), symbols=tuple("ABC"), close=close), settings)
    wanted = np.where(rng.random((60, 3)) < 0.6, np.nan, rng.random((60, 3)) / 4)
    agent = SimpleNamespace(decide=lambda fit, seen, start, *_: wanted[start : len(seen)])
    whole = Runner.of(agent, settings, 3)
    decided, memory, parts = whole.advance(crl.Fit("script"), history.observed(60), 20), {}, []
    for bars in np.split(np.arange(20, 60), np.unique(rng.integers(1, 40, 8))):
        runner = Runner.of(agent, settings, 3, memory)
        parts.append(runner.advance(crl.Fit("script"), history.observed(bars[-1] + 1), bars[0]).placed)
        memory = runner.memory()
    np.testing.assert_allclose(np.vstack(parts), decided.placed, atol=1e-12)
    held = history.cut(slice(20, -1)).last_held(decided.targets[:-1])
    assert runner.held == pytest.approx(held) == whole.held


class Counter:
    """Its position tells how often it has been fitted."""

    def fit(self, past, settings, seed):
        return crl.Fit("counter", {"fits": np.array(1)}, lasts=70)

    def refit(self, earlier, past, settings):
        return crl.Fit("counter", {"fits": earlier.tensors["fits"] + 1}, lasts=70)

    def decide(self, fit, seen, start, holding, settings):
        return np.full((len(seen) - start, 1), fit.tensors["fits"] / 100)

    def explain(self, fit, seen, settings, state):
        return crl.Breakdown({"a": "counts", "b": "rests"}, [len(seen) - 1], [[0.75, 0.25]], [[1], [0]], [0.1, 0])


def test_a_users_refit_keeps_one_schedule_through_folds_and_journal_and_explain_is_shown(tmp_path):
    prices = simulate("noise", 800).prices
    study = crl.study(prices[:600], agent=Counter(), out=tmp_path)
    expected = (1 + np.arange(500) // 70) / 100
    assert study.positions.position.to_numpy() == pytest.approx(expected[:300])
    assert study.summary["policy"]["refit_after_bars"] == 50
    journal = crl.follow(tmp_path, prices, agent=Counter())
    assert journal.positions.position.to_numpy() == pytest.approx(expected[299:])
    assert study.summary["members"]["a"]["stake"] == study.signal(prices).summary["members"]["a"]["stake"] == 0.75


@pytest.mark.parametrize(
    ("method", "result", "message"),
    [
        ("refit", None, r"refit returned NoneType"),
        ("refit", crl.Fit("mine", lasts=0), "lasts 0"),
        ("explain", {}, "explain returned dict"),
        ("explain", crl.Breakdown({"a": ""}, [0], [1], [[1]], [0]), "stakes of shape"),
    ],
)
def test_a_slip_in_refit_or_explain_is_named(method, result, message):
    agent = Counter()
    setattr(agent, method, lambda *_: result)
    with pytest.raises(crl.InputError, match=message):
        crl.study(simulate("noise", 300).prices, agent=agent)


def test_a_signal_sells_what_has_lost_its_prices_though_the_rule_places_no_order():
    closes = pd.DataFrame(np.exp(np.random.default_rng(0).normal(0, 0.01, (320, 2)).cumsum(axis=0)), columns=["A", "B"])
    closes = closes.set_axis(pd.bdate_range("2020", periods=320))
    closes.iloc[280:, 1] = np.nan
    signal = crl.study(closes, agent="risk-parity", trust="all").signal(closes, holding=[0.5, 0.5]).summary
    assert signal["position"]["B"] == 0 < signal["holding"]["B"]
