import numpy as np
import pandas as pd
import pytest

import compoundrl as crl


def followed(close, **options):
    """The verdict on holding whatever has lately risen."""
    positions = (close > close.ewm(span=8).mean()) * 1.0
    return crl.backtest(close.to_frame("close"), positions, fee_bps=0, **options).summary


def test_no_edge_rests_on_smoothing_that_is_too_light_to_refuse(random):
    walk = pd.Series(np.exp(random.normal(0, 0.01, 4000).cumsum()))
    close = 0.35 * walk + 0.65 * walk.rolling(5, min_periods=1).mean()
    summary = followed(close)
    assert (summary["verdict"], "--trust synthetic" in summary["sentence"]) == ("fragile", True)
    assert followed(close, trust="synthetic")["verdict"] == "edge"


def test_a_strong_trend_keeps_its_edge(forms, random):
    drift = forms.echo(random.normal(0, 0.001, 4000), 0.97)
    summary = followed(pd.Series(np.exp((drift + random.normal(0, 0.01, 4000)).cumsum())))
    assert (summary["verdict"], summary["after_smoothing"]) == ("edge", None)


@pytest.mark.parametrize("assets", [2, 3])
def test_rows_of_several_assets_are_not_traded_as_one(random, assets):
    closes = np.exp(random.normal(0, 0.01, (200, assets)).cumsum(axis=0)) * 1.7 ** np.arange(assets)
    with pytest.raises(crl.InputError, match="symbol=NAME"):
        crl.kelly(pd.DataFrame({"close": closes.ravel()}))
