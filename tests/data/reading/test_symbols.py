import pytest


def test_a_permanent_id_tells_apart_securities_that_shared_a_ticker(read):
    rows = "1,01,OLD,10.5\n1,02,NEW,-10.6\n1,03,NEW,10.7\n2,01,NEW,50.5\n2,02,X,50.6\n2,03,X,50.7\n"
    prices = read("PERMNO,date,TICKER,PRC\n" + rows.replace(",0", ",2020-01-0"))
    assert prices.symbols == ("1", "2")
    assert prices.close.T.tolist() == [[10.5, 10.6, 10.7], [50.5, 50.6, 50.7]]


def test_tickers_stay_the_names_while_each_is_one_security(read):
    rows = "".join(f"{code},2020-01-0{day},{ticker},1.5\n" for code, ticker in enumerate("AB") for day in (1, 2))
    assert read(f"PERMNO,date,TICKER,PRC\n{rows}").symbols == ("A", "B")


@pytest.mark.parametrize("header", ["SYMBOL,SERIES,CLOSE,TIMESTAMP", "TckrSymb,SctySrs,ClsPric,TradDt"])
def test_a_symbols_ordinary_shares_are_one_asset_whatever_their_series(read, header):
    rows = "A,N1,999.5,1\nA,EQ,10.5,1\nA,BL,9.5,2\nA,BE,10.6,2\nGOLD,GB,5.5,2\n"
    prices = read(f"{header}\n" + rows.replace(",1\n", ",01-MAR-2021\n").replace(",2\n", ",02-MAR-2021\n"))
    assert (prices.symbols, prices.close[:, 0].tolist()) == (("A",), [10.5, 10.6])


@pytest.mark.parametrize("header", ["scheme_code,scheme_name", "Fund ID,Plan", "gvkey,conm"])
def test_a_code_that_tells_apart_the_rows_of_each_time_names_the_assets(read, header):
    rows = "".join(f"10000{n},Fund {n},2024-01-0{day},{n}.{day}\n" for n in (1, 2) for day in (1, 2, 3))
    prices = read(f"{header},date,nav\n{rows}")
    assert (prices.symbols, prices.close[-1].tolist()) == (("100001", "100002"), [1.3, 2.3])
