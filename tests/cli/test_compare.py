import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def portfolio(tmp_path):
    close = 100 * np.exp(np.random.default_rng(0).normal(0.001, 0.01, (400, 3)).cumsum(axis=0))
    dates = pd.bdate_range("2020-01-01", periods=400, name="date")
    pd.DataFrame(close, dates, ["AAA", "BBB", "CCC"]).to_csv(tmp_path / "portfolio.csv")
    return tmp_path / "portfolio.csv"


def test_each_candidate_runs_with_the_shared_settings_and_its_own(cli_json, portfolio):
    found = cli_json("compare", portfolio, "--agents", "pamr,eg,eg:bet-fraction=0.5", "--fee-bps", 50)
    by_name = {one["name"]: one for one in found["ranking"]}
    assert list(by_name)[-1] == "pamr"  # it trades most of its equity at every bar
    assert found["verdict"] == "no-edge"
    assert {one["settings"]["fee_bps"] for one in found["ranking"]} == {50}
    assert [by_name[name]["settings"]["bet_fraction"] for name in ("eg", "eg:bet-fraction=0.5")] == [1, 0.5]


def test_the_terminal_shows_the_verdict_the_baselines_and_the_ceiling(cli, portfolio):
    status, out, err = cli("compare", portfolio, "--agents", "eg,ons:short")
    assert status == 0
    assert out.startswith("No edge: ")
    for words in ("ons:short", "Buy-and-hold", "Hindsight ceiling"):
        assert words in out
    assert "ons:short: The online Newton step rule uses no shorts and no leverage." in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--agents", "eg,oracle"], "no agent called 'oracle'"),
        (["--agents", "eg,eg:fee-bps=0"], "same for all"),
        (["--agents", "eg", "--agent", "ons"], "takes no --agent"),
        (["--agents", "sma:window=2..99999999"], "at most 20,000"),
        (["--agents", "sma:window=50..10"], "rising"),
        (["--agents", "sma:window=5,10,5"], "sma:window=5 twice"),
    ],
)
def test_bad_candidates_exit_2_with_one_message(cli, portfolio, options, message):
    status, out, err = cli("compare", portfolio, *options)
    assert (status, out) == (2, "")
    assert message in err
