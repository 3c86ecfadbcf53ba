import numpy as np
import pandas as pd
import pytest


def test_outcomes_give_the_fraction_and_its_growth(cli, cli_json):
    summary = cli_json("kelly", "--outcomes=-0.5,0.5", "--probabilities=0.4,0.6")
    assert (summary["fraction"], summary["growth"]) == pytest.approx((0.4, 0.020136), abs=1e-6)
    status, out, _ = cli("kelly", "--outcomes", "-0.4,0.5", "--drawdown-limit", 0.3)
    assert (status, "0.2500" in out, "Falls 30%" in out) == (0, True, True)


@pytest.mark.parametrize("columns", [["close"], ["AAA", "BBB"]])
def test_a_file_shows_how_uncertain_the_estimate_is(cli, cli_json, tmp_path, columns):
    close = np.exp(np.random.default_rng(0).normal(0.001, 0.02, (300, len(columns))).cumsum(axis=0))
    pd.DataFrame(close, pd.date_range("2020", periods=300, name="date"), columns).to_csv(tmp_path / "prices.csv")
    low, high = cli_json("kelly", tmp_path / "prices.csv")["uncertainty"]["growth"]
    status, out, err = cli("kelly", tmp_path / "prices.csv")
    assert low <= high
    assert (status, "resampled" in out, "hindsight" in err) == (0, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a price file or outcomes"),
        (["prices.csv", "--outcomes=1"], "either a price file or outcomes"),
        (["--outcomes=50,-40"], "-0.4 is -40%"),
        (["--outcomes=a,b"], "not all numbers"),
        (["--outcomes=nan,1"], "finite"),
        (["--outcomes=1,-1", "--probabilities=1"], "one for each"),
        (["--outcomes=1,-1", "--probabilities=0.5,0.6"], "sum to 1.1"),
        (["--outcomes=1,-1", "--cash-rate=0.04"], "--bars-per-year"),
        (["--outcomes=1,-1", "--drawdown-limit=30"], "--drawdown-limit is 30"),
    ],
)
def test_bad_input_exits_2_with_the_remedy(cli, arguments, message):
    status, out, err = cli("kelly", *arguments)
    assert (status, out) == (2, "")
    assert message in err
