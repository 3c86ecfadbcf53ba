import numpy as np
import pandas as pd
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.reading.reader import read_prices

RANDOM = np.random.default_rng(0)
DAILY = pd.DataFrame(RANDOM.normal(3e-4, 0.01, (300, 2)), pd.bdate_range("2020-01-01", periods=300), ["A", "B"])
MONTHLY = pd.DataFrame(
    RANDOM.normal(1, 4, (36, 2)).round(2), pd.period_range("1990-01", periods=36, freq="M"), ["A", "B"]
)


def assert_grows_by(prices, returns):
    np.testing.assert_allclose(prices.close, (1 + pd.DataFrame(returns)).cumprod(), rtol=1e-9)


@pytest.mark.parametrize(
    "written",
    [
        DAILY,
        DAILY * 100,
        DAILY + 1,
        DAILY.map(lambda value: f"{value:.12%}"),
        np.log1p(DAILY).add_suffix("_log_return"),
    ],
    ids=["fraction", "percent", "gross", "signs", "log"],
)
def test_returns_in_each_unit_compound_to_the_same_prices(read, written):
    assert_grows_by(read(written.to_csv()), DAILY)


@pytest.mark.parametrize("name", ["ret", "Daily Return", "Close"])
def test_returns_are_read_by_symbol_and_newest_first(read, name):
    long = DAILY.rename_axis(index="date", columns="ticker").stack().rename(name).reset_index()[::-1]
    assert_grows_by(read(long.to_csv(index=False), symbols="A,B"), DAILY)


@pytest.mark.parametrize("separator", [",", "  "])
def test_the_first_of_several_titled_tables_is_read_and_a_missing_return_is_no_price(read, separator):
    def table(title, frame):
        rows = frame.set_axis(frame.index.strftime("%Y%m")).to_csv(float_format="%8.2f").replace(",", separator)
        return f"\n  {title} Weighted Returns -- Monthly\n{rows}\n"

    late = MONTHLY.assign(B=MONTHLY.B.mask(MONTHLY.index.year == 1990))
    text = "Missing data are indicated by -99.99.\n" + table("Value", late.fillna(-99.99)) + table("Equal", MONTHLY / 2)
    prices = read(text + "Copyright 2020\n")
    assert prices.time.equals(MONTHLY.index.to_timestamp())
    assert_grows_by(prices, late / 100)
    skip = int(prices.notes[0].split("--skip-rows ")[1].split()[0])
    assert_grows_by(read(text, skip_rows=skip), (MONTHLY / 2).map(lambda value: float(f"{value:.2f}")) / 100)


@pytest.mark.parametrize("cell", ["{}", "{}%"])
def test_a_grid_of_years_by_months_is_one_series_without_its_totals(read, cell):
    grid = pd.DataFrame(MONTHLY.A.to_numpy().reshape(3, 12), range(1990, 1993), MONTHLY.index[:12].strftime("%b"))
    grid = grid.assign(YTD=9.5).map(cell.format)
    grid.iloc[2, 10:12] = ""
    prices = read(grid[::-1].to_csv(index_label="Year") + "Average" + ",1.5" * 13)
    assert prices.time.equals(MONTHLY.index[:34].to_timestamp())
    assert_grows_by(prices, MONTHLY.A[:34] / 100)


@pytest.mark.parametrize(("written", "unit"), [(DAILY * 10, "percent"), (1 + DAILY / 10, "gross")])
def test_a_unit_in_doubt_is_asked_for(written, unit):
    with pytest.raises(InputError, match=f"--returns {unit}"):
        read_prices(written)
    assert_grows_by(read_prices(written, returns=unit), DAILY / 10)


def test_prices_near_one_stay_prices():
    for prices in ((1 + DAILY).cumprod(), (1 + DAILY.A / 20).to_frame("close")):
        assert read_prices(prices).close.tolist() == prices.to_numpy().tolist()


def test_a_loss_of_more_than_all_is_refused():
    with pytest.raises(InputError, match="more than all"):
        read_prices(DAILY * 100, returns="fraction")


def test_portfolios_called_low_and_high_are_no_bar():
    assert read_prices(DAILY.set_axis(["Low", "High"], axis=1)).symbols == ("Low", "High")


def test_a_grid_may_have_its_months_down_the_side_or_numbered(read):
    grid = pd.DataFrame(MONTHLY.A.to_numpy().reshape(3, 12), range(1990, 1993), range(1, 13))
    for text in (
        grid.to_csv(index_label="Year"),
        grid.T.set_axis(MONTHLY.index[:12].strftime("%B")).to_csv(index_label="Month"),
    ):
        assert_grows_by(read(text), MONTHLY.A / 100)


def test_percent_signs_in_one_column_are_not_divided_twice(read):
    text = MONTHLY.assign(B=MONTHLY.B.map("{}%".format)).to_csv()
    for options in ({}, {"returns": "percent"}):
        assert_grows_by(read(text, **options), MONTHLY / 100)


@pytest.mark.parametrize("names", [["logaapl", "logbnd"], ["A_log", "B_log"]])
def test_columns_that_are_all_called_logs_hold_log_returns(names):
    assert_grows_by(read_prices(np.log1p(DAILY).set_axis(names, axis=1)), DAILY)


@pytest.mark.parametrize(
    "stray", [0.03 + np.arange(300) / 1e4, np.arange(300) // 50 % 2 * 2 - 1], ids=["yield", "regime"]
)
def test_a_yearly_rate_or_a_count_among_returns_is_not_compounded(stray):
    prices = read_prices(DAILY.assign(C=stray))
    assert_grows_by(prices, DAILY)
    assert "left out: C." in prices.notes[0]


def test_returns_beside_prices_are_read_only_if_they_are_chosen():
    mixed = DAILY.assign(A=100 * (1 + DAILY.A).cumprod())
    assert read_prices(mixed).close.tolist() == mixed[["A"]].to_numpy().tolist()
    assert_grows_by(read_prices(mixed, symbols="B"), DAILY.B)


def test_yearly_fractions_are_not_taken_for_percent(read):
    yearly = pd.Series(np.random.default_rng(1).normal(0.1, 0.2, 60), range(1950, 2010), name="stocks")
    assert_grows_by(read(yearly.to_csv()), yearly)
    with pytest.raises(InputError, match="--returns fraction"):
        read(yearly.to_csv(index=False))


def test_returns_without_a_header_may_have_a_column_that_never_loses(read):
    frame = MONTHLY.assign(RF=0.25)[["A", "RF", "B"]]
    assert_grows_by(read(frame.to_csv(header=False)), frame / 100)


def test_an_index_that_is_called_a_total_return_is_a_price():
    index = 100 * (1 + DAILY.A).cumprod()
    assert read_prices(index.rename("Total Return")).close[:, 0].tolist() == index.tolist()


def test_returns_beside_their_running_total_are_one_asset():
    assert_grows_by(read_prices(pd.DataFrame({"return": DAILY.A, "cum_return": DAILY.A.cumsum() + 0.5})), DAILY.A)


def test_a_grid_may_have_an_empty_corner_and_totals_called_year(read):
    grid = pd.DataFrame(MONTHLY.A.to_numpy().reshape(3, 12), range(1990, 1993), MONTHLY.index[:12].strftime("%b"))
    for each in (grid.assign(Year=9.5), grid.T):
        assert_grows_by(read(each.to_csv()), MONTHLY.A / 100)


def test_a_calm_column_that_is_chosen_keeps_the_unit_of_its_table():
    assert_grows_by(read_prices(MONTHLY.assign(C=MONTHLY.A / 100), symbols="C"), MONTHLY.A / 1e4)
