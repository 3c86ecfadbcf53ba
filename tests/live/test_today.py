import numpy as np
import pandas as pd
import pytest

import compoundrl as crl
from compoundrl.live import latest as today

DAYS = pd.bdate_range(end="2024-03-08", periods=110, name="time")  # a Friday
CLOSES = pd.DataFrame(50 * np.random.default_rng(0).lognormal(0, 0.01, (110, 2)).cumprod(axis=0), DAYS, ["A", "B"])


@pytest.fixture(params=["signal", "follow"])
def run(request, tmp_path, monkeypatch):
    """Gives the summary for some prices, at a time in UTC, of a study of the first 100 days."""

    def at(now, prices, studied=CLOSES[:100]):
        monkeypatch.setattr(today, "now", lambda: np.datetime64(now))
        study = crl.study(studied, agent="fixed", folds=1, out=tmp_path, trust="dates")
        return (study.signal(prices) if request.param == "signal" else crl.follow(tmp_path, prices)).summary

    return at


@pytest.mark.parametrize(("now", "age"), [("2024-03-07T21:00", 0), ("2024-03-12T09:00", 4), ("2024-03-14T09:00", 6)])
def test_a_file_is_stale_only_after_more_than_a_long_weekend(run, now, age):
    summary = run(now, CLOSES)
    assert summary["age_days"] == age
    stale = [note.split(", so")[0] for note in summary["notes"] if "stale" in note]
    assert stale == ["The last bar, 2024-03-08, is 6 days old"] * (age == 6)


def test_a_row_in_the_future_is_refused_whether_the_file_or_the_study_has_it(run):
    mistyped = CLOSES.rename(index={DAYS[-1]: pd.Timestamp("2042-03-08")})
    with pytest.raises(crl.InputError, match="a row at 2042-03-08, which is in the future: today is 2024-03-09"):
        run("2024-03-09", mistyped)
    with pytest.raises(crl.InputError, match="a row at 2024-03-08"):
        run("2024-03-07T09:00", CLOSES)
    with pytest.raises(crl.InputError, match="run the study again"):
        run("2024-03-09", CLOSES, studied=mistyped)


def test_simulated_prices_may_run_on_past_today(run):
    assert run("2024-01-15", CLOSES)["time"] == "2024-03-08T00:00:00"
