import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compoundrl as crl
from compoundrl.data.checks.series import Suspects
from compoundrl.data.checks.trading import corrected, examined
from compoundrl.data.reading.reader import read_tradable
from compoundrl.gym.tape import Tape
from compoundrl.markets.simulated import simulate


def read(frame, **options):
    return read_tradable(frame, features=["x"] * ("x" in frame), wide="AAA" in frame or None, **options)


@pytest.mark.parametrize("seed", range(3))
def test_honest_prices_pass_and_fill_on_every_bar(forms, seed):
    for name, form in forms.HONEST.items():
        prices = read(form(np.random.default_rng(seed), 1500))
        assert prices.fillable.all() or name.startswith("coarse"), name


@pytest.mark.parametrize(
    ("pace", "rows", "days"),
    [
        ("B", [-1], 7000),
        ("B", [-1], 30),
        ("B", [300], 70_000),
        ("B", range(-20, 0), 365),
        ("B", [0, 200], -3653),
        ("W", [-3], 365),
        ("min", [100], -31),
    ],
)
@pytest.mark.parametrize("assets", [1, 2])
def test_a_mistyped_date_is_refused_before_it_stretches_the_years(market, pace, rows, days, assets):
    time = pd.date_range(end=pd.Timestamp.now().normalize(), periods=601, freq=pace)[-600:].to_numpy().copy()
    right = market.set_axis(time.copy())
    time[list(rows)] += np.timedelta64(days, "D")
    source = {"A": market.set_axis(time)} | ({"B": right} if assets > 1 else {})
    with pytest.raises(crl.InputError, match=r"A has a row at .* may be mistyped") as refusal:
        crl.study(source, agent="fixed")
    assert ("in the future" in str(refusal.value)) == (days > 0)
    assert len(read_tradable(source, trust="dates")) >= 600


@pytest.mark.parametrize("pace", ["YE", "ME", "B", "bh"])
def test_slow_bars_a_suspension_and_simulated_prices_past_today_are_no_mistyped_dates(market, pace):
    time = pd.date_range(end=pd.Timestamp.now().normalize() + pd.Timedelta(days=30), periods=601, freq=pace)[-600:]
    assert len(read_tradable(market.set_axis(time))) == 600
    assert len(read_tradable(market.set_axis(time).drop(time[20:300]))) == 320


def test_a_simulated_market_that_reverts_wildly_is_read_back():
    market = simulate("reversion", 4000, 11, strength=0.15)
    assert read(market.prices.to_frame().copy()).fillable.all()


def test_a_range_is_refused_only_for_what_its_close_does_not_show(forms, random):
    close = np.resize([100.0, 101.0], 600)
    assert len(read(pd.DataFrame({"open": np.roll(close, 1), "high": 101.2, "low": 99.8, "close": close}))) == 600
    candles = forms.candles(random, 600)
    with pytest.raises(crl.InputError, match="high and low foretell"):
        read(candles.assign(high=candles["high"].shift(-1), low=candles["low"].shift(-1)).dropna())


def test_longer_bars_hide_neither_averaged_candles_nor_a_wrong_clock(forms, random):
    hours = pd.date_range("2020-01-01", periods=4000, freq="h")
    averaged = forms.heikin_ashi(random, 4000).set_axis(hours)
    for frame, check in ((averaged, "synthetic"), (forms.pair(random, 4000, lag=5).set_axis(hours), "lag")):
        days = crl.read_prices(frame, bar="1d")
        with pytest.raises(crl.InputError, match=f"--trust {check}"):
            read_tradable(days, start="2020-01-02")
        assert len(read_tradable(days, trust=check)) == 167
    assert read_tradable(days, symbols="AAA").symbols == ("AAA",)


def test_a_wild_price_that_reverts_slowly_is_no_level(forms, random):
    assert len(read(pd.DataFrame({"close": np.exp(forms.echo(random.normal(0, 0.05, 40_000), 0.998))}))) == 40_000


@pytest.mark.parametrize("seed", range(2))
def test_false_prices_are_refused_with_an_option_that_lets_them_pass(forms, seed):
    for name, (check, form) in forms.FALSE.items():
        frame = form(np.random.default_rng(seed), 2500)
        option, value = ("splits", "accept") if check == "splits" else ("trust", check)
        with pytest.raises(crl.InputError, match=f"--{option} {value}"):
            read(frame)
        assert len(read(frame, **{option: value})) == len(frame), name


@given(st.lists(st.sampled_from([50, 100, 100, 110, 200]), min_size=2, max_size=8))
def test_a_few_rows_made_by_hand_are_traded_as_they_stand(closes):
    prices = read_tradable(pd.DataFrame({"close": closes}, dtype=float))
    assert prices.fillable.all()
    assert prices.close[:, 0].tolist() == closes


@pytest.mark.parametrize("cycle", [[100, 101], [100, 101, 102], [100, 103, 101, 104, 102, 99]])
def test_a_short_cycle_made_by_hand_passes(cycle):
    assert read_tradable(pd.DataFrame({"close": cycle * 500}, dtype=float)).fillable.all()


def test_all_that_trades_refuses_what_inspect_only_describes(forms, random, tmp_path, cli, cli_json):
    file = tmp_path / "average.csv"
    forms.averaged(random, 500).to_csv(file)
    for command in (["study"], ["kelly"], ["compare", "--agents", "eg,ons"], ["backtest", "--positions", file]):
        status, _, error = cli(command[0], file, *command[1:])
        assert (status, "--trust synthetic" in error) == (2, True), command
    assert "A study would stop here" in cli_json("inspect", file)["notes"][-1]
    assert cli("kelly", file, "--trust", "level,synthetic")[0] == 0


def test_an_environment_refuses_them_too(forms, random):
    frame = forms.averaged(random, 500)
    with pytest.raises(crl.InputError, match="smoothed"):
        Tape.read(frame)
    assert len(Tape.read(frame, trust="synthetic").prices) == len(frame)


def test_trust_stays_with_prices_that_were_read(forms, random):
    frame = forms.averaged(random, 500)
    assert len(read_tradable(crl.read_prices(frame, trust="synthetic"), start="1996-01-01")) < 300
    with pytest.raises(crl.InputError, match="smoothed"):
        read_tradable(crl.read_prices(frame))


def test_a_locked_limit_is_not_taken_for_smoothing(random):
    moves = random.normal(0, 0.01, 1500)
    locked = np.arange(1500) % 30 < 4
    moves[locked] = np.repeat(random.choice([-0.1, 0.1], 50), 4)
    close = pd.Series(100 * np.exp(moves.cumsum()), pd.bdate_range("2020-01-01", periods=1500))
    width = 1 + 0.005 * ~locked
    assert len(read_tradable(pd.DataFrame({"high": close * width, "low": close / width, "close": close}))) == 1500


def test_a_volatility_index_serves_as_a_feature(forms, random):
    frame = forms.closes(forms.shocks(random, 600), "SPY").join(forms.volatility_level(random, 600, "VIX"))
    with pytest.raises(crl.InputError, match=r"VIX is a level.*--features VIX"):
        read_tradable(frame)
    assert read_tradable(frame, features=["VIX"]).symbols == read_tradable(frame, symbols="SPY").symbols == ("SPY",)


@pytest.mark.parametrize("name", ["RSI", "ATR", "VIX", "High yield fund", "EURIBOR", "US10Y"])
def test_a_name_alone_refuses_nothing(name, market):
    assert read_tradable({name: market}).symbols == (name,)


def test_a_leak_is_refused_by_name_and_passes_once_shifted(market):
    frame = market.assign(calm=np.sin(np.arange(600)), ahead=market["close"].shift(-3) / market["close"])
    with pytest.raises(crl.InputError, match="feature ahead leaks"):
        read_tradable(frame, features=["calm", "AHEAD"])
    assert len(read_tradable(frame.assign(ahead=frame["ahead"].shift(3)), features=["ahead"])) == 600


@pytest.mark.parametrize(
    ("bar", "offset", "words"),
    [("h", "5h", "5 hours"), ("min", "331min", "5 hours and 31 minutes"), ("h", "30min", "30 minutes")],
)
def test_the_offset_between_two_clocks_is_named(bar, offset, words, forms, random):
    early = forms.candles(random, 1800).set_axis(pd.date_range("2024-01-01", periods=1800, freq=bar))
    late = early.set_axis(early.index + pd.Timedelta(offset))
    with pytest.raises(crl.InputError, match=f"late repeats the returns of early {words} later"):
        read_tradable({"late": late, "early": early})


def test_later_prices_do_not_change_which_earlier_bars_fill(forms, random):
    true = forms.walk(random, 3000)
    frame = true.mask((np.arange(3000) > 700)[:, None] & (random.random((3000, 1)) < 0.1)).ffill()
    whole, cut = (corrected(crl.read_prices(frame[:stop])).fillable for stop in (3000, 1500))
    assert not cut.all()
    np.testing.assert_array_equal(whole[:1490], cut[:1490])


def test_every_real_file_of_tradable_prices_passes(shared_data):
    others = ("wti", "crypto_funding", "futures_carry", "us_yields", "vix", "stocks_china_monthly_")
    others += ("crypto_perps_1h_funding",)
    for file in [*shared_data.glob("real/*.gz"), *shared_data.glob("markets/*.gz")]:
        assert file.name.startswith(others) or read_tradable(file).fillable.any()
    with pytest.raises(crl.InputError, match="volatility index"):
        read_tradable(shared_data / "markets/vix.csv.gz")
    with pytest.raises(crl.InputError, match="yield"):
        read_tradable(shared_data / "markets/us_yields.csv.gz", symbols="treasury_10y_pct")


def test_a_yield_may_foretell_a_bill_fund(random):
    rate = 0.04 + random.normal(0, 0.0005, 2000).cumsum()
    frame = pd.DataFrame({"close": np.exp(np.roll(rate, 1).cumsum() / 252), "x": rate})
    assert len(read(frame)) == 2000


def test_the_screen_spares_no_asset_that_a_check_would_find_fault_with(forms, random, monkeypatch):
    def outcomes():
        results = (examined(each, ()) for each in prices)
        return [(mended.notes, list(refusals)) for mended, refusals in results]

    frames = [form(random, 900) for _, form in forms.FALSE.values()]
    frames += [form(random, 900)[0] for form in [*forms.CORRECTED.values()] * 2]
    prices = [crl.read_prices(frame, splits="accept", wide="AAA" in frame or None) for frame in frames]
    screened = outcomes()
    monkeypatch.setattr(Suspects, "of", lambda each: Suspects(*np.ones((4, len(each.symbols)), bool)))
    assert screened == outcomes()


def test_the_zone_that_the_refusal_suggests_mends_the_clocks(forms, random):
    one = forms.candles(random, 900).set_axis(pd.date_range("2024-01-01", periods=900, freq="h"))
    files = {"london": one, "york": one.shift(freq="-5h")}
    with pytest.raises(crl.InputError, match="--timezone UTC,york=-05:00"):
        read_tradable(files)
    assert read_tradable(files, timezone="UTC,york=-05:00").fillable.all()


def test_a_day_s_lag_is_real_only_if_it_is_over_by_the_open(forms, random):
    closes = forms.pair(random, 2000, lag=1, shared=0.7)
    lead, follower = closes["AAA"], closes["BBB"]

    def opening_near(close):
        return {
            "lead": lead,
            "follower": pd.DataFrame({"open": close * random.normal(1, 0.001, 2000), "close": follower}),
        }

    assert len(read_tradable(opening_near(follower))) == 2000
    with pytest.raises(crl.InputError, match="follower repeats the returns of lead 1 bar later"):
        read_tradable(opening_near(follower.shift().bfill()))


@pytest.mark.parametrize("seed", range(3))
def test_a_large_panel_with_suspensions_and_weeks_at_a_limit_is_traded(forms, seed):
    random = np.random.default_rng(seed)
    moves = np.column_stack([forms.shocks(random, 1000) for _ in range(150)])
    for asset in range(30):
        end = random.integers(700, 900)
        moves[end - random.integers(50, 650) : end, asset] = 0
        moves[end : end + 15, asset] = np.log(random.choice([0.95, 1.1]))
    assert len(read_tradable(pd.DataFrame(50 * np.exp(moves.cumsum(axis=0)), forms.days(1000)).add_prefix("S"))) == 1000


def test_no_edge_rests_on_joining_a_run_of_closes_at_a_limit(forms, random):
    day = np.arange(6000) % 200
    moves = np.where(day < 8, np.log(1.05), random.normal(-0.002, 0.01, 6000))
    summary = crl.backtest(forms.closes(moves), pd.Series((day < 5) * 1.0, forms.days(6000)), trust="leak").summary
    assert (summary["verdict"], summary["final_equity"] > 20) == ("fragile", True)
    assert summary["locked_limits"]["final_equity"] < 1.2


def test_no_edge_rests_on_bounce_that_is_too_weak_to_be_charged(forms, random):
    close = forms.closes(random.normal(0, 0.01, 20_000))["close"] * (1 + random.choice([-2.5e-3, 2.5e-3], 20_000))
    frame = pd.DataFrame({"open": close.shift().bfill(), "close": close})
    frame.index = pd.date_range("1970", periods=20_000)
    summary = crl.backtest(frame, -np.sign(frame["close"].diff().fillna(0)), fee_bps=0).summary
    assert (summary["log_growth"] > 3, summary["verdict"]) == (True, "fragile"), summary["sentence"]


def test_a_rare_flag_of_one_share_in_many_is_no_leak(shared_data):
    markets = shared_data / "markets"
    flags = f"st={markets / 'stocks_china_monthly_st.csv.gz'}"
    assert read_tradable(markets / "stocks_china_monthly.csv.gz", feature_file=flags).features == ("st",)


def test_a_leak_in_one_asset_of_many_is_refused(forms, random):
    frames = {f"S{asset}": forms.candles(random, 500).assign(x=random.normal(size=500)) for asset in range(40)}
    frames["S31"]["x"] = frames["S31"]["close"].pct_change(3).shift(-3)
    with pytest.raises(crl.InputError, match=r"leaks the future.*S31"):
        read_tradable(frames, features=["x"])


def test_a_quarter_s_return_that_is_known_month_by_month_is_a_leak(forms, random):
    frame = forms.walk(random, 8000)
    ahead = frame["close"].pct_change(63).shift(-63)[::21].reindex(frame.index).ffill()
    with pytest.raises(crl.InputError, match="leaks the future"):
        read(frame.assign(x=ahead))


@pytest.mark.parametrize(("leaking", "ahead"), [(slice(None), 3), (slice(37, 38), 1)])
def test_a_leak_is_found_in_a_large_panel_even_in_one_asset(leaking, ahead):
    moves, signal = np.random.default_rng(0).normal(0, 0.01, (2, 400, 60))
    signal[:, leaking] = np.roll(moves, -ahead, axis=0)[:, leaking]
    index = pd.MultiIndex.from_product([pd.bdate_range("2020-01-01", periods=400), [f"S{n}" for n in range(60)]])
    table = pd.DataFrame({"close": np.exp(moves.cumsum(axis=0)).ravel(), "x": signal.ravel()}, index, dtype="float32")
    with pytest.raises(crl.InputError, match="The feature x leaks"):
        read_tradable(table, features=["x"])
