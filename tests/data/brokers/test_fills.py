import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from compoundrl.core.errors import InputError
from compoundrl.data.brokers.fills import read_fills
from compoundrl.data.brokers.options import BrokerOptions

SCHWAB = '"Date","Action","Symbol","Description","Quantity","Price","Fees & Comm","Amount"\n'
ROBINHOOD = "Activity Date,Process Date,Settle Date,Instrument,Description,Trans Code,Quantity,Price,Amount\n"
FIDELITY = "Run Date,Account,Action,Symbol,Description,Type,Price ($),Quantity,Commission ($),Fees ($),Amount ($)\n"
TRADES = (
    "Trades,Header,DataDiscriminator,Asset Category,Currency,Symbol,Date/Time,Quantity,T. Price,Proceeds,"
    "Comm/Fee,Code\n"
)
BINANCE = "Date(UTC),Pair,Side,Price,Executed,Amount,Fee\n"
KRAKEN = "txid,ordertxid,pair,time,type,ordertype,price,cost,fee,vol,margin,misc,ledgers\n"
DEGIRO = (
    "Datum,Tijd,Product,ISIN,Beurs,Uitvoeringsplaats,Aantal,Koers,,Lokale waarde,,Waarde EUR,Wisselkoers,AutoFX Kosten,"
    "Transactiekosten en/of kosten van derden EUR,Totaal EUR,Order ID,\n"
)
TRADING212 = (
    "Action,Time,ISIN,Ticker,Name,No. of shares,Price / share,Currency (Price / share),Exchange rate,Total,"
    "Currency (Total),Stamp duty reserve tax,Currency (Stamp duty reserve tax),Currency conversion fee,"
    "Currency (Currency conversion fee)\n"
)
PLAIN = "time,symbol,units,price"

# In each, 10 CRM are bought at 100 on 1 February for a fee of 1, and 4 are sold at 110 on the 2nd for 2.
EXPORTS = {
    "plain": f"{PLAIN},cost\n2024-02-01,crm,10,100,1\n2024-02-02,CRM,-4,110,2\n",
    "plain with costs as money paid out": f"{PLAIN},cost\n2024-02-01,CRM,10,100,-1\n2024-02-02,CRM,-4,110,-2\n",
    "plain with sides": "Datum;Contract;B/S;Qty;Price;Commission\n1 Feb 2024;CRM;Achat;10;100,00;1\n"
    "2 Feb 2024;CRM;Vente;4;110,00;2\n",
    "orders": "time,symbol,side,type,qty,filled qty,price,fee,status\n2024-02-01,CRM,buy,limit,50,10,100,1,canceled\n"
    "2024-02-01,CRM,buy,limit,50,0,100,0,open\n2024-02-02,CRM,sell,trailing stop,4,4,110,2,filled\n",
    "a cost that is the value": f"{PLAIN},cost,fee\n2024-02-01,CRM,10,100,1000,1\n2024-02-02,CRM,-4,110,440,2\n",
    "schwab": f'"Transactions  for account X ...111 as of 02/05/2024"\n{SCHWAB}'
    '"02/05/2024 as of 02/02/2024","Sell","CRM","SALESFORCE","4","$110.00","$2.00","$438.00",\n'
    '"02/01/2024","Buy","CRM","SALESFORCE","10","$100.00","$1.00","-$1,001.00",\n'
    '"Transactions Total","","","","","","","-$563.00"\n',
    "fidelity": f"\n\n{FIDELITY}02/02/2024,A, YOU SOLD BEST BUY (CRM) (Cash), CRM,X,Cash,110,-4,1.5,0.5,438\n"
    "02/01/2024,A, YOU BOUGHT SALESFORCE SHORT SALE (CRM) (Cash), CRM,X,Cash,100,10,1,,-1001\n\n"
    '"The data in this spreadsheet, and so on"\nDate downloaded 02/05/2024 3:00 pm\n',
    "vanguard": "Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,\n1,X,CRM,6,100,600,\n\n"
    "Account Number,Trade Date,Settlement Date,Transaction Type,Transaction Description,Investment Name,Symbol,Shares,"
    "Share Price,Principal Amount,Commissions and Fees,Net Amount,\n"
    "1,02/01/2024,02/05/2024,Buy,Buy,X,CRM,10,100,-1000,1,-1001,\n"
    "1,02/01/2024,02/05/2024,Sweep out,Sweep,VANGUARD FEDERAL MONEY MARKET,VMFXX,0,1,1001,0,1001,\n"
    "1,02/02/2024,02/06/2024,Sell,Sell,X,CRM,-4,110,440,2,438,\n",
    "robinhood": f"{ROBINHOOD}2/2/2024,2/2/2024,2/6/2024,CRM,CRM 3/15/2024 Call $120.00,STC,1,$2.00,$200.00\n"
    '2/2/2024,2/2/2024,2/6/2024,CRM,"Salesforce\nCUSIP: 1",Sell,4,$110.00,$438.00\n'
    '2/1/2024,2/1/2024,2/5/2024,CRM,Salesforce,Buy,10,$100.00,"($1,001.00)"\n,,,,,,,,,"For information only."\n',
    "ibkr statement": f"Statement,Header,Field Name,Field Value\nStatement,Data,Title,Activity Statement\n{TRADES}"
    'Trades,Data,Order,Stocks,USD,CRM,"2024-02-01, 09:35:12",10,100,-1000,-1,O\n'
    'Trades,Data,Trade,Stocks,USD,CRM,"2024-02-01, 09:35:12",10,100,-1000,-1,O\n'
    'Trades,Data,Order,Stocks,USD,CRM,"2024-02-02, 09:35:12",-4,110,440,-2,C\n'
    "Trades,Data,ClosedLot,Stocks,USD,CRM,2024-02-01,4,100.1,,,\nTrades,SubTotal,,Stocks,USD,CRM,,6,,-560,-3,\n"
    "Dividends,Header,Currency,Date,Description,Amount\nDividends,Data,USD,2024-02-02,CRM(US1) Cash Dividend,4\n"
    "Dividends,Data,Total,,,4\n",
    "ibkr in Spanish": "Operaciones,Header,DataDiscriminator,Categoría de activo,Divisa,Símbolo,Fecha/Hora,Cantidad,"
    "Precio trans.,Productos,Tarifa/com.\n"
    'Operaciones,Data,Order,Acciones,USD,CRM,"2024-02-01, 09:35:12",10,100,-1000,-1\n'
    'Operaciones,Data,Order,Acciones,USD,CRM,"2024-02-02, 09:35:12",-4,110,440,-2\n',
    "ibkr flex": "BOF,U1,Query,1\nBOS,TRNT,Trades\n"
    "HEADER,TRNT,CurrencyPrimary,Symbol,DateTime,Quantity,TradePrice,Taxes,IBCommission,NetCash,Buy/Sell,"
    "LevelOfDetail\n"
    "DATA,TRNT,USD,CRM,20240201;093512,10,100,0,-1,-1001,BUY,EXECUTION\n"
    "DATA,TRNT,USD,CRM,20240202;093512,-4,110,-0.5,-1.5,438,SELL,EXECUTION\n"
    "DATA,TRNT,USD,CRM,,6,93.3,-0.5,-2.5,-563,BUY,SYMBOL_SUMMARY\nEOS,TRNT,3,0\nEOF,U1\n",
    "ibkr history": "Summary,Header,Field Name,Field Value\nSummary,Data,Base Currency,EUR\n"
    "Transaction History,Header,Date,Account,Description,Transaction Type,Symbol,Quantity,Price,Price Currency,"
    "Gross Amount ,Commission,Net Amount\nTransaction History,Data,2024-02-02,U1,X,Sell,CRM,-4,110,USD,352,-1.6,350.4\n"
    "Transaction History,Data,2024-02-01,U1,X,Buy,CRM,10,100,USD,-800,-0.8,-800.8\n",
    "trading 212": f"{TRADING212}Market buy,2024-02-01 15:00:00,US1,CRM,X,10,100,USD,1.25,800.80,EUR,,,0.80,EUR\n"
    "Limit sell,2024-02-02 15:00:00.123,US1,CRM,X,4,110,USD,0.8,350.40,EUR,,,1.60,EUR\n"
    "Dividend (Dividend),2024-02-02 16:00:00,US1,CRM,X,6,0.4,USD,Not available,1.92,EUR,,,,\n",
    "degiro": f'{DEGIRO}02-02-2024,16:00,X,US0000000001,NSY,XNYS,-4,"110,0000",USD,"440,00",USD,"352,00","1,2500",'
    '"-0,60","-1,00","350,40",,b\n'
    '01-02-2024,16:00,X,US0000000001,NSY,XNYS,10,"100,0000",USD,"-1000,00",USD,"-800,00","1,2500","0,00","-0,80",'
    '"-800,80",,a\n',
    "degiro, older and in Polish": "Data,Czas,Produkt,ISIN,Giełda,Miejsce,Liczba,Kurs,,Wartość lokalna,,Wartość,,"
    "Kurs wymian,Opłata,,Razem,,Id\n"
    "01-02-2024,16:00,X,US0000000001,NSY,XNYS,10,100.0000,USD,-1000.00,USD,-800.00,EUR,1.25,-0.80,EUR,-800.80,EUR,a\n"
    "02-02-2024,16:00,X,US0000000001,NSY,XNYS,-4,110.0000,USD,440.00,USD,352.00,EUR,1.25,-1.60,EUR,350.40,EUR,b\n",
    "binance": "Date(UTC),Market,Type,Price,Amount,Total,Fee,Fee Coin\n"
    "2024-02-01 10:00:00,CRMUSDT,BUY,100,10,1000,1,USDT\n"
    "2024-02-02 10:00:00,CRMUSDT,SELL,110,4,440,2,USDT\n",
    "binance with units": f'{BINANCE}24-02-01 10:00:00,CRMUSDT,BUY,100,10CRM,"1,000.00USDT",1USDT\n'
    "24-02-02 10:00:00,CRMUSDT,SELL,110,4CRM,440USDT,2USDT\n",
    "kraken": f"{KRAKEN}T1,O1,CRM/USD,2024-02-01 10:00:00.1234,buy,limit,100,1000,1,10,0,,L\n"
    "T2,O2,CRMUSD,2024-02-02 10:00:00,sell,market,110,440,2,4,0,,L\n",
    "ccxt": json.dumps(
        [
            {"timestamp": stamp, "symbol": "CRM/USDT", "side": side, "type": "limit", "price": price, "amount": units}
            | {
                "cost": units * price,
                "fee": (fee := {"cost": cost, "currency": "USDT"}),
                "fees": [fee],
                "info": {"qty": 1},
            }
            for stamp, side, units, price, cost in [
                (1706781600000, "buy", 10, 100, 1),
                (1706868000000, "sell", 4, 110, 2),
            ]
        ]
    ),
    "ccxt through pandas": ",datetime,symbol,side,price,amount,cost,fee\n"
    "0,2024-02-01T10:00:00.000Z,CRM/USDT,buy,100,10,1000,\"{'cost': 1.0, 'currency': 'USDT'}\"\n"
    "1,2024-02-02T10:00:00.000Z,CRM/USDT,sell,110,4,440,\"{'currency': 'USDT', 'cost': 2.0}\"\n",
}


@pytest.fixture
def read(saved, study):
    """Gives the symbol, units, price, cost and deposit of each fill in a text."""

    def read(text, prices=None, **options):
        fills, read.notes = read_fills(saved(text), prices or study(), BrokerOptions(**options))
        read.times = fills["time"].astype(str).tolist()
        return [
            (symbol, *(round(each, 8) for each in rest))
            for symbol, *rest in fills[["symbol", "units", "price", "cost", "deposit"]].to_numpy()
        ]

    return read


@pytest.mark.parametrize("layout", EXPORTS)
def test_every_layout_gives_the_same_two_fills(layout, read):
    assert read(EXPORTS[layout], alias="US0000000001=CRM") == [("CRM", 10, 100, 1, 0), ("CRM", -4, 110, 2, 0)]
    assert [time[:10] for time in read.times] == ["2024-02-01", "2024-02-02"]


def test_zerodhas_files_say_that_they_have_no_charges(read, study):
    book = (
        "symbol,isin,trade_date,exchange,segment,series,trade_type,auction,quantity,price,trade_id,order_id,"
        "order_execution_time\n"
        "INFY,INE000000001,2024-02-01,NSE,EQ,EQ,sell,false,3.000000,100.000000,7,8,2024-02-01T10:14:34\n"
    )
    orders = (
        "Time,Type,Instrument,Product,Qty.,Avg. price,Status\n2024-02-01 10:14:34,SELL,INFY,CNC,3/5,100,CANCELLED\n"
    )
    for text in (book, orders):
        assert read(text, study("INFY.NS", "TCS.NS")) == [("INFY.NS", -3, 100, 0, 0)]
        assert "no charges" in read.notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{PLAIN},side\n2024-02-01,CRM,10,100,Osto\n", "line 2 has 'Osto', which is no known side"),
        (f"{PLAIN},side\n2024-02-01,CRM,10,100,Buyback offer\n", "no known side"),
        (f"{PLAIN},side\n2024-02-01,CRM,-10,100,buy\n", "a purchase of -10"),
        (f"{PLAIN},side,action\n2024-02-01,CRM,10,100,buy,sell\n", "both buy and sell"),
        (f"{PLAIN},Richting\n2024-02-01,CRM,10,100,Verkocht\n", "'Richting'.* side"),
        (f"{PLAIN},Seite\n2024-02-01,CRM,10,100,-1\n", "'Seite'.* side"),
        (f"{PLAIN},Trade Value\n2024-02-01,CRM,10,100,10000\n", "amount 10,000.00, but a purchase"),
        (f"{PLAIN},is_buyer\n2024-02-01,CRM,10,100,0\n", "'is_buyer'.* side"),
        (f"{PLAIN},status\n2024-02-01,CRM,10,100,Partly filled\n", "status"),
        (f"{PLAIN},SEC fee\n2024-02-01,CRM,10,100,0.3\n", "'SEC fee'.* fee"),
        ("time,Papier,units,price\n2024-02-01,CRM,10,100\n", "'Papier'.* symbol"),
        ("time,units,price\n2024-02-01,10,100\n", "no symbol"),
        ("time,Text,amount\n2024-02-01,Bought 10 shares,-1000\n", "'Text'"),
        (f"{PLAIN},amount\n2024-02-01,CRM,10,100,-1000\n2024-02-02,CRM,10,100,1000\n", "only the amounts"),
        (f"{PLAIN},amount\n2024-02-01,CRM,10,100,1200\n", "amount 1,200.00, but a purchase of 10 at 100"),
        (f"{SCHWAB}02/01/2024,Buy,CRM,X,10,$100.00,,$1000.00\n", "amount 1,000.00, but a purchase"),
        (f"{ROBINHOOD}2/1/2024,,,CRM,X,STC,1,$2.00,$200.00\n", "multiplier"),
        (f"{SCHWAB}02/01/2024,Journaled Shares,CRM,X,10,$100.00,,\n", "moves 'CRM' in or out"),
        (f"{SCHWAB}02/01/2024,Stock Merger,CRM,X,-10,,,\n", "moves 'CRM' in or out"),
        (f"{SCHWAB}02/01/2024,Windfall,,X,,,,$50.00\n", "'Windfall'"),
        (f"{PLAIN}\n2024-02-01,CRM,10,\n", "neither a fill nor a transfer"),
        (f"{PLAIN}\n2024-02-01,CRM,1,000,100\n", "more cells"),
        (f"{PLAIN}\n2024-02-01,CRM,10,100\n,CRM,5,100\n", "line 3 .* no date"),
        (f'{PLAIN},note\n2024-02-01,CRM,10,100,"a\n2024-02-02,CRM,5,100,b\n', "quote"),
        (f"{PLAIN}\n01/02/2024,CRM,10,100\n", "--date-order"),
        (f"{PLAIN}\n" + "".join(f"01/0{n}/2024 1{n}:00,CRM,1,100\n" for n in range(1, 8)), "--date-order"),
        ("time;symbol;units;price\n2024-02-01;CRM;1.000;100\n", "--decimal"),
        (f"{PLAIN}\n2024-02-01,US0000000001,10,100\n", "--alias 'US0000000001=SYMBOL'"),
        (f"{PLAIN}\n2024-02-01,CRMH4,10,100\n", "--alias 'CRMH4=SYMBOL'"),
        (f"{PLAIN},currency\n2024-02-01,CRM,1,100,USD\n2024-02-01,BSV,1,100,EUR\n", "price in 'EUR'"),
        (f"{PLAIN},account\n2024-02-01,CRM,1,100,Mine\n2024-02-01,CRM,1,100,Hers\n", "Mine, Hers. Give --account-id"),
        (f"{BINANCE}2024-02-01 10:00:00,CRMBTC,BUY,0.002,10CRM,0.02BTC,0BTC\n", "price in 'BTC'"),
        (
            "txid,refid,time,type,asset,amount,fee\nL,T,2024-02-01 10:00:00,trade,XXBT,1,0\n",
            "Kraken's ledger.*Export Trades",
        ),
        (
            "Account Number,Investment Name,Symbol,Shares,Share Price,Total Value\n1,X,CRM,6,100,600\n",
            "but Vanguard's holdings",
        ),
        ("Kaupat,Header,DataDiscriminator,Valuutta,Tunnus\nKaupat,Data,Order,USD,CRM\n", "in English"),
        (f"{PLAIN},cost\n2024-02-01,CRM,10,100,1030\n", "only the fees"),
        (f"{PLAIN},action\n2024-02-01,CRM,0.5,100,Dividend\n", "dividend with units"),
        (f"{PLAIN},description\n2024-02-01,CRM,10,100,Sold 10 Salesforce\n", "may be a sale"),
        (f"{PLAIN},side\n2024-02-01,CRM,10,100,buy\n2024-02-01,CRM,10,100,\n", "line 3 has no side"),
        ("<FlexQueryResponse/>", "XML"),
        ("", "no table of fills"),
    ],
)
def test_what_would_be_a_guess_is_refused_with_its_cause(text, cause, read):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_rows_that_are_no_trades_are_booked_or_named(read):
    rows = [
        "MoneyLink Transfer,,Tfr,,,,$500.00",
        "Wire Sent,,X,,,,-$200.00",
        "Service Fee,,X,,,,-$25.00",
        "Reinvest Dividend,CRM,X,,,,$50.00",
        "Reinvest Shares,CRM,X,0.5,$100.00,,-$50.00",
        "Credit Interest,,X,,,,$1.25",
        "NRA Tax Adj,CRM,X,,,,-$7.50",
        "Stock Split,CRM,X,30,$25.00,,",
        "Buy,AAPL,X,1,$180.00,,-$180.00",
        "Sell to Open,CRM 03/15/2024 120.00 C,CALL SALESFORCE $120 EXP 03/15/24,1,$2.00,$0.65,$199.35",
    ]
    found = read(SCHWAB + "".join(f"02/01/2024,{row}\n" for row in rows))
    assert found == [("", 0, 0, 0, 500), ("", 0, 0, 0, -200), ("", 0, 0, 25, 0), ("CRM", 0.5, 100, 0, 0)]
    for named in ("CRM $50.00", "Credit Interest $1.25", "CRM -$7.50", "splits", "AAPL", "CALL SALESFORCE", "as costs"):
        assert named in " ".join(read.notes)


@pytest.mark.parametrize(
    "text",
    [
        f"{PLAIN},cost,deposit\n2024-02-01,,,,,-500\n",
        f"{PLAIN}\n2024-02-01,CASH,-500,1\n",
        "Date,Action,Symbol,Quantity,Price,Amount\n2024-02-01,Withdrawal,,,,$500.00\n",
        "date,action,amount\n2024-02-01,Wire sent,500\n",
        "CurrencyPrimary,Date/Time,Amount,Type,LevelOfDetail\nUSD,02/01/2024;101500,-500,Deposits/Withdrawals,DETAIL\n"
        "USD,02/13/2024,-500,Deposits/Withdrawals,SUMMARY\n",
        "date,withdrawal\n2024-02-01,500\n",
        f"{TRADING212}Withdrawal,2024-02-01 10:00:00,,,,,,,,-500.00,EUR,,,,\n",
        "Deposits & Withdrawals,Header,Currency,Settle Date,Description,Amount\n"
        "Deposits & Withdrawals,Data,USD,2024-02-01,Disbursement,-500\nDeposits & Withdrawals,Data,Total,,,-500\n",
    ],
)
def test_a_withdrawal_is_negative(text, read):
    assert read(text) == [("", 0, 0, 0, -500)]


def test_cells_as_spreadsheets_and_brokers_leave_them(read):
    assert read(f"{PLAIN}\n45323,CRM,1,100\n") == [("CRM", 1, 100, 0, 0)]
    assert read.times == ["2024-02-01"]
    assert read(f'{TRADES}Trades,Data,Order,Stocks,USD,CRM,2024-02-01,"1,000",100,-100000,-5,O\n')[0][1] == 1000
    no_fee = EXPORTS["degiro, older and in Polish"].replace("-0.80,EUR,-800.80", ",EUR,-800.00")
    assert read(no_fee, alias="X=CRM")[0] == ("CRM", 10, 100, 0, 0)


def test_a_statements_section_of_fees_is_a_cost_and_a_refund_is_not(read):
    rows = "".join(f"Fees,Data,Other Fees,USD,2024-02-01,Market data,{amount}\n" for amount in (-10, 4))
    found = read(f"Fees,Header,Subtitle,Currency,Date,Description,Amount\n{rows}Fees,Data,Total,,,,-6\n")
    assert found == [("", 0, 0, 10, 0), ("", 0, 0, -4, 0)]


@pytest.mark.parametrize(("column", "cell"), [("Asset type", "Option"), ("Strike", "120")])
def test_an_option_under_its_shares_symbol_is_left_out(column, cell, read):
    assert (read(f"{PLAIN},{column}\n2024-02-01,CRM,1,2,{cell}\n"), "CRM option" in read.notes[0]) == ([], True)


def test_ccxts_list_of_fees_is_read_or_refused(study):
    fee = {"cost": 0.1, "currency": "USDT"}
    trade = {"timestamp": 1706781600000, "symbol": "CRM/USDT", "side": "buy", "price": 100, "amount": 1, "cost": 100}
    assert read_fills([trade | {"fee": None, "fees": [fee]}], study())[0]["cost"].tolist() == [0.1]
    with pytest.raises(InputError, match="column 'fees'"):
        read_fills([trade | {"fee": None, "fees": [fee, fee | {"currency": "BNB"}]}], study())


def test_executions_count_once_each(read):
    assert len(read(f"{PLAIN},trade id\n" + "2024-02-01,CRM,4,100,a\n" * 2)) == 1
    assert len(read(f"{PLAIN},order id\n" + "2024-02-01,CRM,4,100,a\n" * 2)) == 2
    found = read(f"{PLAIN},cum_qty\n2024-02-01,CRM,4,100,4\n2024-02-01,CRM,6,100,10\n")
    assert [fill[1] for fill in found] == [4, 6]


def test_a_fund_called_cash_is_no_deposit(read, study):
    text = f"{PLAIN}\n2024-02-01,CASH,10,50\n"
    assert (read(text), read(text, study("CASH.TO", "XIU.TO"))) == ([], [("CASH.TO", 10, 50, 0, 0)])


def test_shares_whose_ticker_is_a_currencys_code_are_no_money(read):
    assert read(f"{SCHWAB}02/01/2024,Journaled Shares,USD,X,10,,,\n") == []
    assert read(f"{PLAIN},action\n2024-02-01,NOK,10,,transfer\n") == []


def test_a_trade_that_the_broker_cancels_is_its_opposite(read):
    text = (
        "Symbol,TradeDate,Quantity,TradePrice,IBCommission,Buy/Sell\nCRM,20240201,10,100,-1,BUY\n"
        "CRM,20240201,-10,100,1,BUY (Ca.)\n"
    )
    assert read(text) == [("CRM", 10, 100, 1, 0), ("CRM", -10, 100, -1, 0)]


def test_degiros_split_is_not_taken_for_two_trades(read):
    with pytest.raises(InputError, match="without a trade"):
        read(f"{DEGIRO}01-02-2024,00:00,X,US0000000001,NSY,,40,25,USD,-1000,USD,-800,1.25,0,,-800,,\n", alias="X=CRM")


def test_a_fee_in_a_coin_comes_out_of_that_coin(read, study):
    text = (
        f"{BINANCE}2024-02-01 10:00:00,1INCHUSDT,BUY,2,501INCH,100USDT,0.51INCH\n"
        "2024-02-02 10:00:00,1INCHUSDT,SELL,2,101INCH,20USDT,0.001BNB\n"
    )
    bought, sold = ("1INCH-USD", 49.5, 2, 1, 0), ("1INCH-USD", -10, 2, 0, 0)
    assert read(text, study("1INCH-USD", "BNB-USD")) == [bought, ("BNB-USD", -0.001, 100, 0.1, 0), sold]
    assert read(text, study("1INCH-USD", "ETH-USD")) == [bought, sold]
    assert "0.001 BNB" in read.notes[0]


@pytest.mark.parametrize(
    ("pair", "symbol"),
    [("XXBTZUSD", "BTC-USD"), ("XBTUSD", "BTC"), ("BTC/USDT", "BTCUSDT"), ("XTZUSD", "XTZ/USD"), ("BNBUSD", "BNB")],
)
def test_a_pair_is_found_in_any_spelling(pair, symbol, read, study):
    assert (
        read(f"{KRAKEN}T,O,{pair},2024-02-01 10:00:00,buy,limit,100,100,0,1,0,,L\n", study(symbol, "BSV"))[0][0]
        == symbol
    )


@pytest.mark.parametrize(("name", "symbol"), [("A", "ABNB"), ("F", "FBTC"), ("BRK", "BRK.B"), ("RY.L", "RY.TO")])
def test_another_share_is_not_taken_for_the_studys(name, symbol, read, study):
    assert read(f"{PLAIN}\n2024-02-01,{name},1,100\n", study(symbol, "BSV")) == []


def test_money_is_converted_at_the_studys_rates(read, study):
    fx = pd.DataFrame({"USD": [0.5, 0.8]}, pd.to_datetime(["2024-01-01", "2024-02-02"]))
    prices = study(currency="EUR", currencies=("USD", "EUR"), fx=fx)
    text = f"{PLAIN},cost,deposit,currency\n2024-02-01,CRM,10,100,2,,USD\n2024-02-02,,,,,1000,USD\n"
    assert read(text, prices) == [("CRM", 10, 100, 1, 0), ("", 0, 0, 0, 800)]
    with pytest.raises(InputError, match="money in 'JPY'"):
        read(text + "2024-02-02,,,,,1000,JPY\n", prices)


@pytest.mark.parametrize(("close", "price", "cost"), [(500, 500, 250), (5, 5, 2.5)])
def test_pence_are_given_as_the_prices_have_them(close, price, cost, read, study):
    text = f"{TRADING212}Market buy,2024-02-01 10:00:00,GB1,VOD,X,100,500,GBX,100,502.50,GBP,2.50,GBP,,\n"
    assert read(text, study("VOD.L", "BP.L", close=close)) == [("VOD.L", 100, price, cost, 0)]


def test_a_contracts_amount_agrees_through_its_multiplier(saved, study):
    text = saved(f'{TRADES}Trades,Data,Order,Futures,USD,CRM,"2024-02-01, 09:35:12",1,100,-5000,-2,O\n')
    assert read_fills(text, study(), multipliers=np.array([50, 1]))[0]["cost"].tolist() == [2]


HOURS = pd.date_range("2024-01-08", periods=300, freq="h")


@pytest.mark.parametrize(
    ("written", "time", "zone", "placed"),
    [
        ("2024-01-15T10:05:00+11:00", None, "", "2024-01-15 10:05:00"),
        ("2024-01-14T23:05:00Z", None, "Australia/Sydney", "2024-01-15 10:05:00"),
        ("2024-01-15", None, "Australia/Sydney", "2024-01-15"),
        ("2024-01-15T10:05:00+11:00", HOURS.tz_localize("UTC"), "", "2024-01-14 23:05:00"),
        ("2024-01-15 09:35 PM", HOURS.tz_localize("UTC"), "America/New_York", "2024-01-16 02:35:00"),
        ("2024-01-15 09:35", HOURS, "", "2024-01-15 09:35:00"),
    ],
)
def test_a_time_is_put_on_the_prices_clock(written, time, zone, placed, read, study):
    read(f"{PLAIN}\n{written},CRM,1,100\n", study(time=time), zone=zone)
    assert read.times == [placed]


def test_the_options_settle_dates_and_numbers(read):
    assert read("time;symbol;units;price\n01/02/2024;CRM;1.000;100\n", date_order="dmy", decimal="comma")[0][1] == 1000
    assert read.times == ["2024-02-01"]


def test_rows_before_the_journal_are_not_judged(saved, study):
    text = saved(f"{SCHWAB}01/16/2020,Stock Merger,CRM,X,-10,,,\n02/01/2024,Buy,CRM,X,1,$100.00,,-$100.00\n")
    fills, notes = read_fills(text, study(), since=pd.Timestamp("2024-01-08"))
    assert (len(fills), notes[0][:23]) == (1, "1 row of fills left out")


def test_prices_without_a_symbol_take_the_only_asset_traded(read, study):
    prices, text = study("prices", named=False), f"{PLAIN}\n2024-02-01,SPY,1,100\n"
    assert read(text, prices) == read("time,units,price\n2024-02-01,1,100\n", prices) == [("prices", 1, 100, 0, 0)]
    with pytest.raises(InputError, match="--alias NAME=prices"):
        read(text + "2024-02-01,TLT,1,100\n", prices)


def test_a_day_without_trades_gives_no_fills(read):
    assert (
        read(SCHWAB)
        == read(f"{PLAIN}\n")
        == read("Statement,Header,Field Name,Field Value\nStatement,Data,Title,X\n")
        == []
    )


def test_a_frame_gives_what_its_file_does(study, tmp_path):
    frame = pd.DataFrame(
        {"symbol": "CRM", "units": 1.234, "price": 100.125, "id": "007"}, pd.to_datetime(["2024-02-01 10:00"])
    )
    frame.rename_axis("time").to_parquet(tmp_path / "fills.parquet")
    for source in (frame, tmp_path / "fills.parquet"):
        assert read_fills(source, study())[0].iloc[0].tolist() == [
            frame.index[0],
            "CRM",
            1.234,
            100.125,
            0,
            0,
            True,
            "007",
        ]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(
    st.lists(
        st.tuples(st.integers(-5000, 5000).filter(bool), st.floats(20, 900), st.integers(0, 500)),
        min_size=1,
        max_size=6,
    )
)
def test_the_fills_move_the_cash_as_the_statement_does(read, trades):
    amounts = [round(-units * price - cents / 100, 2) for units, price, cents in trades]
    rows = (
        f'02/01/2024,{"Buy" if units > 0 else "Sell"},CRM,X,"{abs(units):,}",${price:.2f},${cents / 100:.2f},'
        f'"{amount:,.2f}"\n'
        for (units, price, cents), amount in zip(trades, amounts, strict=True)
    )
    fills = read(SCHWAB + "".join(rows))
    assert [fill[1] for fill in fills] == [trade[0] for trade in trades]
    assert [-units * price - cost for _, units, price, cost, _ in fills] == pytest.approx(amounts, abs=0.006)


def test_a_fee_on_a_share_that_is_called_as_a_currency_is_in_the_statements_money(saved, study):
    text = SCHWAB + "01/16/2024,Buy,NOK,NOKIA,10,$100,,-$1000\n01/17/2024,ADR Mgmt Fee,NOK,NOKIA,,,,-$0.20\n"
    assert read_fills(saved(text), study("NOK", "BSV"))[0]["cost"].tolist() == [0, 0.2]
