import pandas as pd
import pytest

from compoundrl.core.errors import InputError
from compoundrl.data.brokers.options import BrokerOptions
from compoundrl.data.brokers.positions import read_account, typed_positions

SYMBOLS = ("SPY", "BRK-B")
SCHWAB = '"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)","Security Type"\n'
FIDELITY = "Account Number,Account Name,Symbol,Description,Quantity,Last Price,Last Price Change,Current Value,Type\n"
POSITIONS = "Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity,Mult,Close Price,Value\n"
CASH_REPORT = "Cash Report,Header,Currency Summary,Currency,Total,Securities\n"

# Each holds 30 SPY, -2 BRK-B, 5 AAPL and 1,200.50 in cash.
EXPORTS = {
    "plain": "symbol,units\nspy,30\nBRK.B,-2\nAAPL,5\nCASH,1200.5\n",
    "semicolons": "Symbol;Anzahl;Wert\nSPY;30;14.100,00\nBRK B;-2;-730,00\nAAPL;5;900,00\nEUR;;1.200,50\n",
    "sides": "Symbol,Side,Qty\nSPY,Long,30\nBRK.B,Short,2\nAAPL,Long,5\nUSD,,1200.5\n",
    "schwab": f'"Positions for account Individual ...111 as of 04:00 PM ET, 2024/01/05"\n\n{SCHWAB}'
    '"AAPL","APPLE","5","$180.00","$900.00","Equity"\n"BRK/B","B","-2","$365.00","-$730.00","Equity"\n'
    '"SPY","SPDR","30","$470.00","$14,100.00","ETF"\n"Cash & Cash Investments","--","--","--","$1,200.50","Cash"\n'
    '"Account Total","--","--","--","$15,470.50","--"\n',
    "fidelity": f"{FIDELITY}X1,A,SPAXX**,HELD IN MONEY MARKET,,,,$1250.50,Cash,\n"
    "X1,A,SPY,SPDR,10,$470.00,+$1,$4700.00,Cash,\n"
    "X1,A,SPY,SPDR,20,$470.00,+$1,$9400.00,Margin,\nX1,A,AAPL,APPLE,5,$180.00,+$1,$900.00,Cash,\n"
    "X1,A,BRKB,B,-2,$365.00,+$1,-$730.00,Short,\nX1,A,Pending Activity,,,,-$50.00,,,\n\n"
    '"The data and information in this spreadsheet is provided solely for your use."\n',
    "vanguard": "Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,\n1,S,SPY,30,470,14100,\n"
    "1,B,BRK B,-2,365,-730,\n1,A,AAPL,5,180,900,\n1,VANGUARD FEDERAL MONEY MARKET,VMFXX,1200.5,1,1200.5,\n\n\n"
    "Account Number,Trade Date,Transaction Type,Investment Name,Symbol,Shares,Share Price,Net Amount,\n"
    "1,2024-01-16,Buy,S,SPY,10,470,-4700,\n",
    "ibkr statement": f"{CASH_REPORT}Cash Report,Data,Starting Cash,Base Currency Summary,7,7\n"
    "Cash Report,Data,Ending Cash,Base Currency Summary,1200.5,1200.5\nCash Report,Data,Ending Cash,USD,1200.5,1200.5\n"
    f"Cash Report,Data,Ending Settled Cash,USD,9,9\n"
    f"{POSITIONS}Open Positions,Data,Summary,Stocks,USD,SPY,30,1,470,14100\n"
    "Open Positions,Data,Lot,Stocks,USD,SPY,30,,470,14100\nOpen Positions,Data,Summary,Stocks,USD,BRK B,-2,1,365,-730\n"
    "Open Positions,Data,Summary,Stocks,USD,AAPL,5,1,180,900\nOpen Positions,Total,,Stocks,USD,,,,,14270\n",
    "ibkr in several currencies": "Account Information,Header,Field Name,Field Value\n"
    "Account Information,Data,Base Currency,USD\n"
    f"{CASH_REPORT}Cash Report,Data,Ending Cash,Base Currency Summary,1200.5,0\n"
    "Cash Report,Data,Ending Cash,USD,200.5,0\n"
    f"Cash Report,Data,Ending Cash,JPY,150000,0\n{POSITIONS}Open Positions,Data,Summary,Stocks,USD,SPY,30,1,470,14100\n"
    "Open Positions,Data,Summary,Stocks,USD,BRK B,-2,1,365,-730\n"
    "Open Positions,Data,Summary,Stocks,USD,AAPL,5,1,180,900\n",
    "ibkr flex": "Symbol,Quantity,MarkPrice,PositionValue,Side,LevelOfDetail\nSPY,30,470,14100,Long,SUMMARY\n"
    "spy,30,470,14100,Long,LOT\nBRK B,-2,365,-730,Short,SUMMARY\nAAPL,5,180,900,Long,SUMMARY\n"
    "CurrencyPrimary,EndingCash\nBASE_SUMMARY,1200.5\nUSD,1200.5\n",
    "degiro": "Produit,Ticker/ISIN,Quantité,Clôture,Devise,,Montant en EUR\n"
    'CASH & CASH FUND & FTX CASH (EUR),,,,EUR,"1200,50","1200,50"\n'
    'S,US0000000001,30,"470,00",EUR,"14100,00","14100,00"\n'
    'B,US0000000002,-2,"365,00",EUR,"-730,00","-730,00"\nA,AAPL,5,"180,00",USD,"900,00","800,00"\n',
    "kraken": 'asset,aclass,subclass,wallet,quantity,price (USD),value (USD)\nSPY,currency,x,spot,30,470,"14,100.00"\n'
    "BRKB,currency,x,spot,-2,365,-730\nAAPL,currency,x,spot,5,180,900\nZUSD,currency,fiat,spot,1200.5,1,1200.5\n"
    "Total,,,,,,1\n",
    "ccxt": '{"free": {"SPY": 1}, "total": {"SPY": 30, "BRKB": -2, "AAPL": 5, "ETH": 0, "USDT": 1200.5}}',
}


@pytest.fixture
def read(saved, study):
    return lambda text, prices=None, cash=None, **options: read_account(
        saved(text), prices or study(*SYMBOLS), BrokerOptions(**options), cash=cash
    )


@pytest.mark.parametrize("layout", EXPORTS)
def test_every_layout_gives_the_same_account(layout, read):
    found = read(EXPORTS[layout], alias="US0000000001=SPY,US0000000002=BRK-B")
    assert (found.units.tolist(), found.cash, found.others) == ([30, -2], 1200.5, ["AAPL"])


@pytest.mark.parametrize(
    "text",
    [
        '"Instrument","Qty.","Avg. cost","LTP","Cur. val",""\n"SPY",30,90,100,3000,""\n',
        "Client ID,AB1\n\n,Symbol,ISIN,Quantity Available,Quantity Pledged (Loan),Previous Closing Price\n"
        ",SPY-EQ,IN1,30,0,100\n",
        '"Slice","Name","Invested value","Value","Owned quantity"\n"SPY","S","1","2","30"\n"Total","Pie","1","2","-"\n',
    ],
)
def test_an_export_without_cash_does_not_make_it_zero(text, read):
    assert (read(text).units.tolist(), read(text).cash) == ([30, 0], None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("symbol,units\nSPY,\n", "line 2 has no number of units"),
        ("symbol,units\nSPY,many\n", "'many' is not a number"),
        ("symbol,units,value\nSPY,30,1\nUSD,,1000\nJPY,,150000\n", "money in 'JPY'.*--cash"),
        ("symbol,units,value\nSPY,30,$3000\nCash,,$100\nCash,,¥15000\n", "money in 'JPY'"),
        ("symbol,units,value\nSPY,30,$3000\nCash,,€100\n", "money in 'EUR'"),
        ("symbol,units,value\nCash,,100\nMargin loan,,-1000\n", "'Margin loan' and no units.*--cash"),
        ("symbol,units,value\nCash,,100\nSPAXX,,50\nTotal cash,,150\n", "'Total cash', which may include"),
        ("symbol,units,value\nSPY,30,-3000\n", "short holding negative units"),
        ("portfolio,symbol,units\nMine,SPY,30\nHers,SPY,50\n", "Mine, Hers. Give --account-id"),
        ("symbol,units,side\nSPY,30,sell\n", "not the trades"),
        ("symbol,units,side\nSPY,-30,long\n", "-30 units that are 'long'"),
        ("symbol,units,L/S\nSPY,30,S\n", "'L/S'.* side"),
        ("name,Kürzel,units\nSPDR,SPY,30\n", "'Kürzel'.* symbol"),
        ("time,symbol,units,price\n2024-01-16,SPY,3,100\n2024-01-17,SPY,3,100\n", "several dates"),
        (
            "Symbol,Quantity,MarkPrice,LevelOfDetail,ReportDate\nSPY,3,1,SUMMARY,20240116\nSPY,3,1,SUMMARY,20240117\n",
            "dates",
        ),
        ("isin,units\nUS0000000001,30\n", "--alias"),
        ("Symbol,Quantity Available,Quantity Pledged (Margin),Previous Closing Price\nSPY,30,5,100\n", "pledged"),
        (
            "Date,Action,Symbol,Quantity,Price,Fees & Comm,Amount\n01/16/2024,Buy,SPY,1,1,,-1\n",
            "but Schwab's transactions",
        ),
    ],
)
def test_what_would_be_a_guess_is_refused_with_its_cause(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "Individual 11\nsymbol,units\nSPY,30\nRoth IRA 22\nsymbol,units\nSPY,50\n",
        "".join(
            f"Account Information,Header,Field Name,Field Value\nAccount Information,Data,Account,{name}\n{POSITIONS}"
            f"Open Positions,Data,Summary,Stocks,USD,SPY,{units},1,1,{units}\n"
            for name, units in [("U11 Individual", 30), ("U22 Roth IRA", 50)]
        ),
        f"{FIDELITY}Z11,Individual,SPY,S,30,$1,,$30,Cash\nZ22,Roth IRA,SPY,S,50,$1,,$50,Cash\n",
        f'"Positions for All-Accounts"\n\n"Individual ...111"\n{SCHWAB}SPY,S,30,$1,$30,ETF\n\n"Roth IRA ...222"\n'
        f"{SCHWAB}SPY,S,50,$1,$50,ETF\n",
    ],
)
def test_several_accounts_are_added_only_on_request(text, read):
    assert [read(text, account_id=chosen).units[0] for chosen in ("roth", 11, "all")] == [50, 30, 80]
    for chosen in (None, "joint"):
        with pytest.raises(InputError, match=r"Individual.*Roth IRA.*--account-id"):
            read(text, account_id=chosen)


def test_cash_in_another_currency_is_converted_or_replaced(read, study):
    text, fx = (
        "symbol,units,value\nUSD,,1000\nJPY,,150000\n",
        pd.DataFrame({"JPY": 0.01}, pd.to_datetime(["2024-01-08"])),
    )
    assert (read(text, study(currency="USD", fx=fx)).cash, read(text, cash=7).cash) == (2500, 7)


@pytest.mark.parametrize("fund", ["CASH", "CASH.TO", "USD", "NOK"])
def test_a_fund_is_not_cash_whatever_it_is_called(fund, read, study):
    text = f"Symbol,Quantity,Market Value\n{fund},400,20000.00\nCash,,100.00\n"
    outside, inside = read(text), read(text, study(fund, "SPY"))
    assert (outside.cash, outside.others, inside.cash, inside.units.tolist()) == (100, [fund], 100, [400, 0])


def test_tickers_that_are_numbers_are_found(read, study):
    found = read("Financial Instrument,Position\n7203,300\n700,100\n000001,5\n", study("7203", "0700.HK", "000001"))
    assert found.units.tolist() == [300, 100, 5]


@pytest.mark.parametrize("value", [9000, 2000, 30])
def test_a_value_that_disagrees_with_the_units_is_refused(value, read):
    with pytest.raises(InputError, match=f"line 2 has 30 SPY at 100, but their value as {value:,}.00"):
        read(f"symbol,units,price,value\nSPY,30,100,{value}\n")


def test_a_value_may_be_at_the_market_in_the_accounts_currency_or_a_contracts_gain(read, saved, study):
    text, fx = "symbol,units,price,value\nSPY,30,{},{}\n".format, pd.DataFrame({"USD": 0.8}, study().time)
    in_euros = study(*SYMBOLS, currency="EUR", currencies=("USD", "USD"), fx=fx)
    assert read(text(60, 3000)).units[0] == read(text(100, 2400), in_euros).units[0] == 30
    assert read_account(saved(text(100, -12)), study(*SYMBOLS), multipliers=[50, 1]).units[0] == 30


@pytest.mark.parametrize("given", ["SPY=many", "SPY=inf", "30", "=3"])
def test_units_that_are_no_numbers_by_symbol_are_refused(given):
    with pytest.raises(InputError, match="--units"):
        typed_positions(given, SYMBOLS, True)


def test_an_asset_without_a_symbol_is_not_taken_to_be_unheld():
    assert typed_positions(30, ["prices"], False).units.tolist() == [30]
    with pytest.raises(InputError, match="--units prices=30"):
        typed_positions("SPY=30", ["prices"], False)
