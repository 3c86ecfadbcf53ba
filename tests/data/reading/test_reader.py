import gc
import io
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compoundrl.core.errors import InputError
from compoundrl.data.inspection import inspect
from compoundrl.data.reading.reader import read_bars, read_prices

DAYS = pd.date_range("2020-01-01", periods=3)


def assert_same(found, expected):
    assert (found.symbols, found.named) == (expected.symbols, expected.named)
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame(), check_exact=True)


def test_real_layouts_equal_what_is_expected_and_read_back_from_their_frames(shared_data):
    for name, expected in json.loads((shared_data / "layouts/expected.json").read_text()).items():
        prices = read_prices(shared_data / "layouts" / name)
        found = inspect(prices)
        assert found["rows"] == expected["rows"], name
        assert found["symbols"] == expected.get("symbols", found["symbols"][:1]), name
        for end in ("first", "last"):
            assert pd.Timestamp(found[f"{end}_time"]) == pd.Timestamp(expected[f"{end}_time"]), name
            close = expected.get(f"{end}_adj_close", expected[f"{end}_close"])
            assert found[f"{end}_close"] == pytest.approx(close, rel=1e-12), name
        assert_same(read_prices(prices.to_frame()), prices)


HEADERS = (
    "Date Open High Low Close",
    "datum erster hoch tief schluss",
    "FECHA APERTURA MÁXIMO MÍNIMO CIERRE",
    "日期 开盘 最高 最低 收盘",
)
DATES = ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%b %d, %Y", "%d-%b-%Y", "%Y%m%d", "%Y/%m/%d")


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    level=st.sampled_from([1e-3, 2, 990, 1e6]),
    header=st.sampled_from(HEADERS),
    order=st.permutations(range(5)),
    date=st.sampled_from(DATES),
    clock=st.sampled_from(["", " %H:%M", " %H:%M:%S", " %I:%M %p"]),
    marks=st.sampled_from([".", ",", ".,", ",.", ", ", ".'"]),
    money=st.sampled_from(["{}", "${}", "{} €"]),
    separator=st.sampled_from(",;\t|"),
    frame=st.sampled_from(["{}", "My prices\n\n{}", "{}\nSource: a bank\n"]),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    step=st.sampled_from([1, -1]),
)
def test_random_prices_in_a_random_layout_read_back(
    tmp_path_factory,
    seed,
    level,
    header,
    order,
    date,
    clock,
    marks,
    money,
    separator,
    frame,
    line_end,
    encoding,
    step,
):
    random = np.random.default_rng(seed)
    time = pd.date_range(f"{random.integers(1975, 2025)}-12-10", periods=45, freq="19h" if clock else "B")
    low, opens, close, high = np.sort(level * random.uniform(0.99, 1.02, (4, 45)), axis=0).round(7)
    expected = pd.DataFrame({"open": opens, "high": high, "low": low, "close": close}, time)
    signs = str.maketrans({".": marks[0], ",": marks[1:]})
    cells = expected.map(lambda value: money.format(f"{value:,.7f}".translate(signs)))
    cells.insert(0, "time", time.strftime(date + clock))
    text = cells.set_axis(header.split(), axis=1).iloc[::step, list(order)].to_csv(sep=separator, index=False)
    path = tmp_path_factory.getbasetemp() / "random.csv"
    path.write_text(frame.format(text), encoding, newline=line_end)
    found = read_prices(path).to_frame()
    assert found.index.equals(time)
    np.testing.assert_array_equal(found, expected)


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.integers(0, 150), st.integers(0, 9), st.text('0123456789,;.-:/"\n\r\t eTZ#\0é', max_size=6)),
        max_size=4,
    )
)
def test_a_damaged_file_gives_prices_or_a_refusal(tmp_path_factory, edits):
    text = "time,symbol,open,close\n" + "".join(f"2020-01-1{day} 10:00,A,1{day}.5,1{day}.25\n" for day in range(5))
    for start, length, insert in edits:
        text = text[:start] + insert + text[start + length :]
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(text.encode())
    try:
        prices = read_prices(path)
    except InputError:
        return
    assert prices.time.is_monotonic_increasing
    assert 0 < np.nanmin(prices.close) <= np.nanmax(prices.close) < np.inf


@pytest.mark.parametrize(
    "source",
    [
        pd.Series([1, 2, 3], DAYS),
        pd.Series([1, 2, 3], DAYS.to_period("D"), name="Close", dtype="Int64"),
        pd.DataFrame({"DATE": DAYS.date, "CLOSE": np.float32([1, 2, 3])}, [7, 3, 5]),
        pd.DataFrame({"close": ["3", 2, 1.0]}, DAYS.strftime("%Y-%m-%d")[::-1]),
        pd.DataFrame({"when": DAYS, "Close": [1, 2, 3], "note": ["a", None, {}]}),
        pd.DataFrame({("Close", "A"): [1, 2, 3], ("Volume", "A"): 0}, DAYS),
        pd.DataFrame({("A", "Close"): [1, 2, 3], ("A", "Volume"): 0}, DAYS).reset_index(names="Date"),
        pd.DataFrame({"close": [1, 2, 3]}, pd.MultiIndex.from_product([["A"], DAYS])),
    ],
)
def test_reads_each_usual_shape_of_frame(source):
    prices = read_prices(source)
    assert prices.time.equals(DAYS)
    assert prices.close.tolist() == [[1], [2], [3]]


@pytest.mark.parametrize("index", [range(3), range(20_000, 20_003), [5, 9, 12]])
def test_a_frame_without_times_keeps_its_row_numbers(index):
    assert read_prices(pd.DataFrame({"close": [1, 2, 3]}, index)).time.tolist() == list(index)


@pytest.mark.parametrize("index_col", [None, 0])
@pytest.mark.parametrize("header", ["Price,Close,Close\nTicker,A,B", "Ticker,A,A,B,B\nPrice,Open,Close,Open,Close"])
def test_a_header_that_pandas_left_among_the_data_is_put_together(index_col, header):
    cells = ",1.5,1.5,2.5,2.5" if "Open" in header else ",1.5,2.5"
    text = f"{header}\nDate\n2020-01-01{cells}\n2020-01-02{cells}\n"
    prices = read_prices(pd.read_csv(io.StringIO(text), index_col=index_col))
    assert (prices.symbols, prices.close[0].tolist()) == (("A", "B"), [1.5, 2.5])


def test_numbered_columns_are_a_bar_after_a_time_and_else_assets():
    text = "1600000000,1.1,1.3,1.05,1.2\n1600000060,1.2,1.4,1.15,1.25\n"
    frame = pd.read_csv(io.StringIO(text), header=None)
    assert read_prices(frame).close.tolist() == [[1.2], [1.25]]
    assert read_prices(pd.DataFrame(np.full((3, 2), 1.5))).symbols == ("0", "1")
    with pytest.raises(InputError, match="taken for a header"):
        read_prices(pd.read_csv(io.StringIO(text + text), index_col=0))


def test_changing_the_frame_afterwards_changes_no_price():
    frame = pd.DataFrame({"close": [1.0, 2.0, 3.0]}, DAYS)
    prices = read_prices(frame)
    frame.iloc[0, 0] = 9.0
    assert prices.close[0, 0] == 1


def test_files_are_joined_by_time_and_nothing_is_filled_in(write):
    early = write("date,close\n2020-01-01,1\n2020-01-02,2\n2020-01-03,3\n", "BRK.B.csv")
    late = write("date,open,close\n2020-01-03,29,30\n2020-01-02,19,20\n", "late.csv")
    prices = read_prices([early, late])
    assert (prices.symbols, prices.named) == (("BRK.B", "late"), False)
    np.testing.assert_array_equal(prices.close, [[1, np.nan], [2, 20], [3, 30]])
    assert read_prices({"X": early, "Y": late}, symbols="y").close.tolist() == [[20], [30]]


def test_symbols_pick_in_their_order_and_faults_in_the_others_do_not_matter(read, refusal):
    text = "date,A,B,C\n2020-01-01,1,-1,3\n2020-01-02,1,x,3\n2020-01-03,1,2,3\n"
    assert read(text, symbols=["c", "A"]).symbols == read(text, symbols=["C,A"]).symbols == ("C", "A")
    assert "only: A, B, C" in refusal(text, symbols=["D"])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (pd.date_range("2020-01-01", periods=90, freq="h", tz="UTC"), "--bar 1d"),
        (pd.date_range("2020-01-01", periods=90, freq="h"), "--bar"),
        (range(20), "dates"),
    ],
)
def test_times_that_cannot_be_compared_are_not_joined(other, cause):
    daily = pd.Series(1.5, pd.date_range("2020-01-01", periods=20))
    with pytest.raises(InputError, match=cause):
        read_prices({"A": daily, "B": pd.Series(1.5, other)})


def test_prices_pass_through_with_the_selection_applied():
    frame = pd.DataFrame({"A": 1.5, "B": 2.5}, pd.date_range("2020-01-01", periods=96, freq="h"))
    prices = read_prices(frame)
    assert read_prices(prices) is prices
    options = {"symbols": ["B"], "start": "2020-01-02", "end": "2020-01-03", "bar": "12h"}
    assert_same(read_prices(prices, **options), read_prices(frame, **options))
    assert len(read_prices(prices, **options)) == 4


@pytest.mark.parametrize(
    "options",
    [
        {"start": "1/2/2020"},
        {"start": "2021"},
        {"splits": "maybe"},
        {"colour": 1},
        {"columns": "x"},
        {"timezone": "Mars"},
    ],
)
def test_a_bad_option_is_refused(options):
    with pytest.raises(InputError, match=next(iter(options))):
        read_prices(pd.Series([1, 2, 3], DAYS), **options)


@pytest.mark.parametrize(
    ("times", "closes"),
    [
        ([DAYS[0], 43832, DAYS[2]], [1, 2, 3]),
        ([DAYS[0].tz_localize("Asia/Tokyo"), DAYS[1], DAYS[2].tz_localize("Asia/Tokyo")], [1, 2, 3]),
        (DAYS, [1.5, True, 1.6]),
    ],
)
def test_an_object_is_not_forced_into_the_type_of_its_neighbours(times, closes):
    with pytest.raises(InputError, match="row 1 "):
        read_prices(pd.DataFrame({"date": times, "close": closes}))


def test_objects_keep_their_time_of_day_and_their_value():
    times = [DAYS[0].date(), pd.Timestamp("2020-01-02 10:00").to_pydatetime(), DAYS[2]]
    prices = read_prices(pd.DataFrame({"date": times, "close": [Decimal("1.234"), Decimal("1.235"), None]}))
    assert (prices.time[1], prices.close[:, 0].tolist()) == (times[1], [1.234, 1.235])
    assert not any("--decimal" in note for note in prices.notes)


def test_sources_without_times_are_joined_only_if_they_are_equally_long():
    assert read_prices([pd.Series([1, 2]), pd.Series([3, 4])]).close.tolist() == [[1, 3], [2, 4]]
    with pytest.raises(InputError, match="differ in length"):
        read_prices([pd.Series([1, 2]), pd.Series([3, 4, 5])])


def test_a_note_says_that_columns_cannot_be_chosen_once_prices_are_read():
    frame = pd.DataFrame({"open": [1, 2, 3], "close": [1, 2, 3]}, DAYS)
    assert read_prices(frame, columns={"open": None}).open is None
    assert "not applied" in read_prices(read_prices(frame), columns={"open": None}).notes[-1]


@pytest.mark.parametrize("options", [{}, {"bar": "1w"}])
def test_todays_bar_alone_can_be_read_where_one_is_enough(write, bars, options):
    paths = [write(bars[:1].to_csv(), f"{name}.csv") for name in "AB"]
    assert read_bars(paths, 1, **options).close.tolist() == [[bars.close.iloc[0]] * 2]


@pytest.mark.parametrize("write", ["to_csv", "to_parquet"])
def test_the_file_leaves_memory_as_soon_as_it_is_read(write, tmp_path):
    index = pd.MultiIndex.from_product([pd.bdate_range("2000", periods=5000), ["A", "B"]], names=["date", "symbol"])
    getattr(pd.DataFrame({"close": np.linspace(100, 200, len(index))}, index), write)(tmp_path / "prices")
    gc.collect()
    gc.disable()
    try:
        before, prices = pa.total_allocated_bytes(), read_prices(tmp_path / "prices")
        assert pa.total_allocated_bytes() - before < prices.close.nbytes
    finally:
        gc.enable()
