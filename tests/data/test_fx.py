import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import compoundrl as crl
from compoundrl.core.errors import InputError
from compoundrl.data.fx import PER_DOLLAR
from compoundrl.data.reading.reader import read_prices

DAYS = pd.date_range("2024-01-01", periods=300, name="date")
PRICES = pd.DataFrame({"close": 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 300).cumsum())}, DAYS)


@pytest.fixture
def rates(tmp_path):
    """The rates in a file of a header and some rows, which it has for each of three days."""

    def read(header, rows, currency="EUR", name="rates.csv"):
        lines = [f"{day:%Y-%m-%d},{row}" for day in DAYS[2::-1] for row in rows.split()]
        (tmp_path / name).write_text("\n".join([header, *lines]))
        return read_prices(PRICES, currency=currency, fx=tmp_path / name).fx

    return read


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        *((f"date,{name}", "1.25") for name in ("EURUSD", "EUR/USD", "EURUSD=X", "eur_usd", "C:EURUSD", "DEXUSEU")),
        *((f"date,{name}", "1.25") for name in ("USD per EUR", "EUR to USD", "US dollar (EXR.D.USD.EUR.SP00.A)")),
        *((f"date,{name}", "0.8") for name in ("USDEUR", "USD/EUR", "EUR=X", "FXUSDEUR", "USD in EUR", "eur_per_usd")),
        ("date,pair,rate", "EUR/USD,1.25"),
        ("date,base,quote,rate", "EUR,USD,1.25"),
        ("date,to_currency,from_currency,rate", "USD,EUR,1.25"),
        ("Units per euro\n\ndate,USD", "1.25"),
    ],
)
def test_a_name_says_which_way_a_rate_is_quoted(rates, header, rows):
    pd.testing.assert_frame_equal(
        rates(header, rows), pd.DataFrame({"USD": 0.8}, DAYS[:3].rename(None)), check_freq=False
    )


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("date,EURUSD,USD_JPY", "1.25,128"),
        ("DATE,DEXUSEU,DEXJPUS", "1.25,128"),
        ("date,symbol,close", "EURUSD=X,1.25 JPY=X,128"),
        ("Price,Close,Close,Volume,Volume\nTicker,EURUSD=X,JPY=X,EURUSD=X,JPY=X\nDate,,,,", "1.25,128,0,0"),
        ("date,USD,JPY", "1.25,160"),
        ("date,USD,JPY", "0.8,0.00625"),
        ("date,currency,rate", "USD,1.25 JPY,160"),
        ("date,USD,EUR,JPY", "1,0.8,128"),
    ],
)
def test_rates_are_inverted_and_crossed(rates, header, rows):
    assert rates(header, rows).iloc[-1].to_dict() == pytest.approx({"USD": 0.8, "JPY": 1 / 160})


def test_a_file_of_bars_is_called_by_its_pair(rates):
    assert rates("Date,Open,High,Low,Close", "1.2,1.3,1.1,1.25", name="eurusd_d.csv").USD.iloc[0] == 0.8


@pytest.mark.parametrize("currency", ["EUR", "GBP", "USD"])
def test_the_table_of_the_ecb_is_in_units_for_a_euro(rates, currency):
    units = {"USD": 1.25, "JPY": 160, "CZK": 25, "DKK": 7.5, "GBP": 0.85, "HUF": 400, "PLN": 4.3, "SEK": 11}
    units |= {"CHF": 0.95, "TRY": 35}
    found = rates(f"Date,{','.join(units)},CYP,", ",".join(map(str, units.values())) + ",N/A,", currency)
    units["EUR"] = 1
    expected = {code: units[currency] / each for code, each in units.items() if code != currency}
    assert found.iloc[0].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("header", "rows", "currency", "message"),
    [
        ("date,USD", "1.08", "EUR", "If 1 EUR is 1.08 USD, call it EURUSD. If 1 USD is 1.08 EUR, call it USDEUR"),
        ("date,USD,EUR", "1,0.92", "USD", "call it USDEUR"),
        ("date,EUR,JPY", "0.9,120", "USD", "call it EURUSD"),  # as dealers quoted them in 2001
        ("date,USD,JPY", "0.92,160", "EUR", "call it EURUSD"),
        ("date,USD/EUR", "1.08", "EUR", "call it EURUSD"),
        ("date,USD,GBP", "1.08,0.85", "GBP", "against which currency"),
        ("date,JPYUSD", "150", "USD", "call it USDJPY"),
        ("date,JPYCHF", "0.6", "CHF", "price of one unit"),
        ("date,rate", "1.08", "EUR", "names no currencies"),
        ("date,GBPUSD", "1.3", "EUR", "no rate for the account's currency"),
        ("date,EURUSD", "1.08", None, "--currency"),
    ],
)
def test_a_rate_in_doubt_is_refused(rates, header, rows, currency, message):
    with pytest.raises(InputError, match=message):
        rates(header, rows, currency)


@given(st.permutations(list(PER_DOLLAR)), st.integers(0, 10**6))
def test_any_tree_of_pairs_gives_the_same_values(codes, seed):
    rng, codes = np.random.default_rng(seed), codes[:5]
    worth = {code: rng.uniform(0.7, 1.4, 3) / PER_DOLLAR[code] for code in codes}
    pairs = [rng.permutation([code, rng.choice(codes[:n])]) for n, code in enumerate(codes) if n]
    table = pd.DataFrame({f"{base}_{quote}": worth[base] / worth[quote] for base, quote in pairs}, DAYS[:3])
    found = read_prices(PRICES, currency=codes[2].lower(), fx=table).fx
    assert set(found) == set(codes) - {codes[2]}
    for code in found:
        np.testing.assert_allclose(found[code], worth[code] / worth[codes[2]])


def test_a_cross_ends_soon_after_either_leg():
    table = pd.DataFrame({"EURUSD": pd.Series(1.25, DAYS[:3]), "USDJPY": pd.Series(128.0, DAYS[:30])})
    assert read_prices(PRICES, currency="EUR", fx=table).fx.JPY.last_valid_index() == DAYS[6]


def test_times_with_a_zone_are_in_utc():
    hours = pd.date_range("2024-01-01 09:00", periods=5, freq="h", tz="Asia/Tokyo")
    assert read_prices(PRICES, currency="EUR", fx=pd.Series(1.1, hours, name="EURUSD")).fx.index[0] == DAYS[0]


def test_prices_that_were_read_keep_their_rates():
    prices = read_prices({"A": PRICES, "B": PRICES}, currency="EUR", fx=pd.Series(1.25, DAYS, name="EURUSD"))
    again = read_prices(prices, symbols="A")
    assert (again.currency, again.fx.USD.iloc[0]) == ("EUR", 0.8)
    assert read_prices(prices, currency="USD").fx is None


def test_a_signal_reads_the_rates_again_or_takes_others(tmp_path):
    pd.Series(1.25, DAYS, name="EURUSD").to_csv(path := tmp_path / "rates.csv")
    prices = PRICES.assign(currency="USD")
    crl.study(prices, agent="fixed", currency="EUR", fx=path, out=tmp_path / "study")
    path.rename(later := tmp_path / "later.csv")
    with pytest.raises(InputError, match=r"rates\.csv"):
        crl.load(tmp_path / "study").signal(prices)
    assert crl.load(tmp_path / "study").signal(prices, fx=later).time == DAYS[-1]


@pytest.mark.parametrize(("code", "rate"), [("USDT", 0.9), ("GEL", 0.33), ("BTC", 40_000.0)])
def test_the_column_that_a_refusal_asks_for_is_read(code, rate):
    found = read_prices(PRICES, currency="EUR", fx=pd.DataFrame({f"{code}EUR": rate}, DAYS)).fx
    assert found[code].iloc[0] == rate


@pytest.mark.parametrize(("spelled", "code"), [("USd", "USX"), ("ZAc", "ZAC"), ("usd", "USD"), ("UAH", "UAH")])
def test_a_header_and_a_column_spell_currencies_alike(spelled, code):
    assert read_prices(PRICES.assign(currency=spelled)).currencies == (code,)
    assert read_prices(PRICES.add_suffix(f" ({spelled})")).currencies == (code,)
