from types import SimpleNamespace

import numpy as np
import pytest

import compoundrl as crl
from compoundrl.markets import simulate


@pytest.fixture(scope="module")
def prices():
    return simulate("noise", 600).prices


def agent(signal=lambda close: close * 0, fit=None):
    return SimpleNamespace(
        fit=lambda *_: crl.Fit("mine") if fit is None else fit,
        decide=lambda fit, seen, start, *_: 1.0 * (signal(seen.close) > 0)[start:],
    )


@pytest.mark.parametrize(
    "signal",
    [
        lambda close: np.roll(close, -2, axis=0) - np.roll(close, -1, axis=0),
        lambda close: close[-1] - close,
        lambda close: close[-50:].mean() - close,
    ],
    ids=["the next return", "the fold's last close", "a mean of later bars"],
)
def test_an_agent_that_looks_ahead_gets_no_verdict(prices, signal):
    with pytest.raises(crl.InputError, match="looks ahead"):
        crl.study(prices, agent=agent(signal))
    with pytest.raises(crl.InputError, match="looks ahead"):
        crl.compare(prices, {"mine": agent(signal), "theirs": "eg"})


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (type("Mine", (), {"fit": None, "decide": None}), r"instance: Mine\(\)"),
        (agent(fit={"weights": 1}), r"returned dict.*Fit"),
        (agent(fit=crl.Fit("mine", {"model": object()})), "cannot be saved"),
        (agent(fit=crl.Fit("mine", details={"model": object()})), "cannot be saved"),
    ],
)
def test_the_usual_slips_are_named(prices, given, message):
    with pytest.raises(crl.InputError, match=message):
        crl.study(prices, agent=given)


def test_a_built_in_agents_study_is_not_traded_by_another(prices, tmp_path):
    crl.study(prices, agent="eg", folds=1, out=tmp_path)
    with pytest.raises(crl.InputError, match="built-in agent eg"):
        crl.load(tmp_path, agent=agent())
