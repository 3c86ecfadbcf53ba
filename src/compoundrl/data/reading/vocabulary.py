"""What vendors and languages call things. To teach the reader a new export, add a word here."""

import re
import unicodedata
from functools import lru_cache

NAMES = {
    # Within a role, the earlier name wins. Case, accents, spaces and punctuation are ignored.
    "time": """candledatetimeutc yyyymmdd yyyymm yearmonth
        unix unixtime unixtimestamp epoch opentime timeopen starttime timeperiodstart start begin timestamp
        datetime date dates time tradedate traddt date1 dlycaldt mthcaldt caldt datadate tradingdate tradingday
        quotedate handelstag pricedate navdate observationdate gmttime localtime utctime timeutc dateutc datetimeutc
        exchangedate snappedat tsevent ts dt dtyyyymmdd transacttime tradetime windowstart candlebegintime asofdate
        timeperiod datum data fecha dato tarih zeit zeitstempel uhrzeit heure hora ora tijd czas godzina tid saat
        seance дата время 日期 交易日期 时间 日期时间 交易时间 時間 日付 日時 날짜 일자 day tag jour dia closetime
        timeclose endtime fundingtime calctime period t""",
    "symbol": """symbol ticker tckrsymb sccode tic sym tscode code secid securityid instrument instrumentid pair
        currencypair asset stock stockcode security ric isin symbole simbolo kurzel codigo тикер 股票代码 证券代码
        代码 股票代碼 證券代號 銘柄コード""",
    "permanent_id": "permno lpermno permid permaticker figi compositefigi",
    "series": "series sctysrs",
    "label": "name company coin currency market fund nom nombre nome nazwa 名称 股票名称",
    "open": """open opnpric openprc dlyopen openprice opening openingprice priceopen pxopen midopen mido first
        eroffnung eroeffnung eroffnungskurs erster ersterkurs eroffn ouverture ouv ouvert premier apertura abertura
        otwarcie kursotwarcia openingskoers oppning oppningskurs abning acilis открытие откр 开盘 开盘价 開盤 開盤價
        今开 始値 시가""",
    "high": """high hghpric dlyhigh highprice highest highestprice pricehigh pxhigh midhigh midh dayhigh max maximum
        hoch hochst hochstkurs tageshoch haut plushaut maximo maxima massimo alto najwyzszy kursmaksymalny maks hoog
        hoogste hogst hogsta hogstakurs yuksek максимум макс 最高 最高价 最高價 高値 고가""",
    "low": """low lwpric dlylow lowprice lowest lowestprice pricelow pxlow midlow midl daylow min minimum tief
        tiefst tiefstkurs tagestief bas plusbas minimo minima bajo najnizszy kursminimalny laag laagste lagst lagsta
        lagstakurs dusuk минимум мин 最低 最低价 最低價 安値 저가""",
    "close": """close clspric closeprice closing closingprice closelast priceclose pxclose midclose midc
        closeclosepriceadjustedforsplits schluss schlusskurs cloture clot coursdecloture fermeture cierre
        preciodecierre fechamento fecho chiusura zamkniecie kurszamkniecia slot slotkoers slutkurs stangning
        stangningskurs lukkekurs sluttkurs kapanis закрытие 收盘 收盘价 收盤 收盤價 終値 종가 settle settlement
        settlementprice settleprice last lastprice pxlast latest ltp lasttradedprice zuletzt letzter letzterkurs
        dernier derniercours ultimo ultima ostatnio laatste senaste simdi price tradeprice priceusd prc dlyprc
        mthprc prccd px mid midprice midpoint nav kurs preis cours prix precio preco cotacao cotizacion prezzo koers
        prijs cena pris fiyat цена 价格 最新价 成交价 價格 单位净值""",
    "adj_close": """adjclose adjustedclose closeadj closeadjusted adjcloseprice adjustedcloseprice
        adjustedclosingprice adjcloseadjustedclosepriceadjustedforsplitsanddividendandorcapitalgaindistributions
        adjprice adjustedprice adjusted adjschluss adjschlusskurs berschluss bereinigterschlusskurs
        schlusskursbereinigt clotureajustee coursdeclotureajuste cierreajustado cierreajus fechamentoajustado
        fechajustado chiusuraaggiustata chiusuraagg chiusurarettificata 复权收盘价 调整后收盘价 后复权收盘价
        前复权收盘价 調整後終値""",
    "adj_open": "adjopen adjustedopen openadj",
    "adj_high": "adjhigh adjustedhigh highadj",
    "adj_low": "adjlow adjustedlow lowadj",
    "volume": """volume vol volumn totalvolume basevolume volumefrom pxvolume realvolume tickvol tickvolume sharestraded
        totaltradedquantity tottrdqty ttltrdqnty ttltradgvol noofshrs dlyvol noofshares numberofshares size qty
        quantity volumen stuck stucke volumi wolumen wol volym hacim hac объем 成交量 交易量 成交股數 出来高 거래량""",
    "bid": "bid bidprice bestbid bestbidprice bidpx pxbid bidclose closebid bidc geld geldkurs 买价 买一价",
    "ask": """ask askprice bestask bestaskprice askpx pxask askclose closeask askc offer offerprice brief briefkurs
        卖价 卖一价""",
    "split": "stocksplits stocksplit split splits splitcoefficient splitratio splitfactor",
    "dividend": "dividends dividend dividendamount divcash cashdividend exdividend divamt dlyorddivamt",
    "factor": "adjfactor adjustmentfactor adjustfactor 复权因子",
    "divisor": "cfacpr dlycumfacpr ajexdi ajexm",
    "total_return": "ret dlyret mthret",
    "contract": """pricecontract contract contractmonth contractcode deliverymonth expiry expirydate expirydt
        expiration expirationdate xprydt""",
    "next_close": "forward",
    "next_contract": "forwardcontract",
    "spread_points": "spread spreadpoints",
    "funding": "fundingrate funding lastfundingrate",
    "year": "year yr yyyy jahr annee ano anno rok 年",
    "month": "month mon mm monat mois mes mese miesiac 月",
    "position": "position positions weight target targetweight targetposition exposure allocation",
    "in_sample": "insample",
    "returns": """return returns rets totalreturn simplereturn dailyreturn dailyreturns monthlyreturn monthlyreturns
        logreturn logreturns logret grossreturn pctreturn returnpct pctchange rendite rendement 收益率""",
    "derived": """change chg changepct pctchg percentchange marketcap turnover openinterest sharesoutstanding
        totalnetassets aum veranderung variation variacion variacao variazione zmiana 涨跌额 涨跌幅""",
    "counter": "index id row no nr sno step bar obs unnamed0 level0",
}
PRICES = ("open", "high", "low", "close", "adj_close", "adj_open", "adj_high", "adj_low", "bid", "ask")
"""The roles whose numbers are prices."""
VENDOR = (
    *("split", "dividend", "factor", "divisor", "total_return"),
    *("contract", "next_close", "next_contract", "spread_points", "funding"),
)
"""The roles that say something about the prices. A factor multiplies them, and a divisor divides."""
LETTERS = (
    {"o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"},
    {"p": "close", "d": "", "e": "", "cpi": ""},  # Shiller
    {"p": "close", "q": "volume", "m": "", "f": ""},  # Binance's trades
)
"""These are tickers too, so they count only together."""
MIDPOINTS = ("prc", "dlyprc", "mthprc")
"""CRSP's closes, in which a minus sign marks the middle of the quotes on a day without a trade."""
NO_RETURN = (-99.99, -999, -66, -77, -88, -99)
"""What Kenneth French and CRSP write for a missing return."""
LOG_RETURNS = r"(?<![a-z])(log|ln|logarithmic|continuously compounded)[ _-]?ret|ret\w*[ _(-]+log"
LOG_NAME = r"^(log|ln_|lr(et|tn))|[ _.](log|ln|lr(et|tn)?)$"
ORDINARY = ("EQ", "BE", "BZ", "SM", "ST")
"""The series in which India's exchanges list ordinary shares, the main one first."""
TRADES = {"trade": ("id", "tradeid", "aggtradeid", "trdmatchid", "sequence"), "volume": ("amount",)}
_MONTH, _CODE = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", "[FGHJKMNQUVXZ]"
PERIOD = rf"""(?ix) [-_.\ ]? (?:
    (?<!\d) (?:\d\d[-_.]?)?? (?:(?:{_MONTH})[a-z]*[-_\ ]? | \d\d[-_.] | Q\d[-_]?)?
    (?:19|20)\d\d (?:[-_./]?(?:[QHMW]?\d\d? | (?:{_MONTH})[a-z]*))* (?!\d)
  | (?:part|day|chunk|\()[-_\ ]?\d+\)? | (?<=[-_\ ])\d\d?$
)"""
"""What tells the parts of a series apart in their files' names: 2021, 2021-03, 01MAR2021, Q1_2021, part2 or _2."""
CONTRACT = {
    "code": rf"(?<![A-Za-z\d])\d?[A-Z]{{1,3}}[-_ ]?(?:(?!Q[1-4]\D){_CODE}(?:20)?\d\d?|\d{{4}}{_CODE}\b)(?!\d)",
    "month": rf"(?<!\d)(?:(?:19|20)\d\d[-_]?[01]\d(?:00)?|[01]\d-\d\d|(?:{_MONTH})[-_ ]?(?:20)?\d\d)(?![-_]?\d)",
}
"""How a file's name gives a futures contract: ESH21 or CL2021H; 202103, 03-21 or Mar21."""
TICKERS = {"low", "open", "max", "min", "bid", "alto", "bas", "wol", "px", "nav", "mid", "prc", "ask"}
"""Names of fields that are also traded symbols."""
VALUE_NAMES = {"", "column2", "value", "rate", "index", "level", "0"}
"""What files of a date and one number call that number, whatever the asset."""
NOT_SYMBOLS = {"prev", "previous", "pre", "prior", "next", "avg", "average", "change", "log", "pct", "lag"}
"""Words that make `prev close` something other than the close of an asset called prev."""
UNITS = r"\s(?:in|en|em|per)\s.*|[ _](?:usdt?|eur|gbp|chf|jpy|inr|brl|pln|sek|cad|aud|cny)$|^(?:24h|daily) "
UNITS += r"|[ _](?:utc|gmt|es?t|cet|jst|kst)\b.*"
"""What may stand beside a name without changing its meaning, as in `Schlusskurs in EUR`."""
ADJUSTED = r"\b(?:adj|ajust|aggiust|bereinigt|rettific)|复权|調整"
DAY_NAMES = {"day", "dd", "tag", "jour", "dia", "giorno", "dzien", "日"}
CLOCK_NAMES = {"time", "hour", "zeit", "uhrzeit", "heure", "hora", "ora", "czas", "godzina", "时间", "時間"}
COUNTING_TIMES = {"", "time", "t", "day", "period"}
"""Names under which 40000, 40001, ... may be row numbers, and not a spreadsheet's dates."""

HEADERLESS = (
    # The numeric columns after the time. The first layout that the numbers fit is taken.
    "open high low close adj_close volume",  # Yahoo
    "open high low close average volume",  # Kraken's API
    "open high low close volume",  # MetaTrader, HistData, NinjaTrader, Binance, Kraken
    "open high low close",
    "low high open close volume",  # Coinbase
    "open close high low volume",  # Bitfinex, KuCoin
    "bid ask",  # HistData's and TrueFX's ticks
    "trade close size cost",  # Binance's and freqtrade's trades
    "close size cost",
    "close size",  # trades
    "close",
)

MONTHS = (
    "january januar janner janvier enero janeiro gennaio januari styczen stycznia ocak январь января",
    "february februar fevrier febrero fevereiro febbraio februari luty lutego subat февраль февраля",
    "march marz maerz mrz mars marzo marco maart mrt marts marzec marca mart март марта",
    "april avril abril aprile kwiecien kwietnia nisan апрель апреля",
    "may mai mayo maio maggio mei maj maja mayis май мая",
    "june juni juin junio junho giugno czerwiec czerwca haziran июнь июня",
    "july juli juillet julio julho luglio lipiec lipca temmuz июль июля",
    "august aout agosto augustus augusti sierpien sierpnia agustos август августа",
    "september septembre septiembre setembro settembre wrzesien wrzesnia eylul сентябрь сентября",
    "october oktober octobre octubre outubro ottobre pazdziernik pazdziernika ekim октябрь октября",
    "november novembre noviembre novembro listopad listopada kasim ноябрь ноября",
    "december dezember decembre diciembre dezembro dicembre desember grudzien grudnia aralik декабрь декабря",
)
DATE_FILLERS = """monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur thurs fri
    sat sun montag dienstag mittwoch donnerstag freitag samstag sonntag mo di mi do fr sa so lundi mardi
    mercredi jeudi vendredi samedi dimanche lunes martes miercoles jueves viernes sabado domingo
    st nd rd th er of de at m r г 年 月 日 년 월 일"""
ZONE_HOURS = {"": 0, "Z": 0, "UTC": 0, "GMT": 0, "EST": -5, "EDT": -4, "CDT": -5, "PST": -8, "PDT": -7}
ZONE_HOURS |= {"CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "HKT": 8}
"""CST, IST and BST each name several zones, so they are left to --timezone."""
HEADER_ZONES = {"UTC": "UTC", "GMT": "UTC", "CET": "Europe/Berlin", "EET": "Europe/Athens", "MSK": "Europe/Moscow"}
HEADER_ZONES |= {"ET": "America/New_York", "EST": "America/New_York", "CT": "America/Chicago", "JST": "Asia/Tokyo"}
HEADER_ZONES |= {"KST": "Asia/Seoul", "HKT": "Asia/Hong_Kong", "SGT": "Asia/Singapore", "IST": "Asia/Kolkata"}

_BLANKS = r"- -- --- – — . .. ? null nan -nan na n/a n.a. n.a nd n/d none nil nat <na> \n #n/a #na #nv #n/d k.a."
MISSING = ("", "#n/a n/a", *_BLANKS.split())
CURRENCIES = r"""(?:US|AU|CA|HK|NZ|NT|MX|[ACRS])?\p{Sc} USDT? EUR GB[PXp] JPY CHF CNY RMB HKD CAD AUD NZD INR
    BRL MXN PLN CZK HUF SEK NOK DKK RUB TRY TL ZAR KRW SGD Rs\.? kr\.? Fr\.? zł Kč Ft руб\.? 元 円"""
POWERS = {"": 0, "%": -2, "k": 3, "m": 6, "mn": 6, "mio": 6, "mln": 6, "b": 9, "bn": 9, "md": 9, "mrd": 9}
POWERS |= {"t": 12, "万": 4, "萬": 4, "亿": 8, "億": 8}


def folded(text: str) -> str:
    """`text` in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i").replace("ł", "l"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def key(name: str) -> str:
    """A column's name as the tables here spell it: `4. Adj Close` is adjclose."""
    return re.sub(r"[\W_]", "", re.sub(r"^\s*\d{1,2}[a-z]?\. ", "", folded(name)))


_ROLES = {key(name): (role, rank) for role, names in NAMES.items() for rank, name in enumerate(names.split())}
MONTH_OF = {
    name[:end]: n for n, names in enumerate(MONTHS, 1) for name in folded(names).split() for end in range(3, 13)
}
"""Each month by its name or the start of it."""
del MONTH_OF["jui"]  # juin or juillet


@lru_cache(maxsize=4096)
def role_of(name: str) -> tuple[str, int]:
    """What a column called `name` holds, or "", and its rank among such columns: the lowest is the best."""
    if found := _ROLES.get(key(name)):
        return found
    bare = re.sub(r"[(\[][^()\[\]]*[)\]]", "", folded(name)).strip()
    role, rank = _ROLES.get(key(re.sub(UNITS, "", bare)), ("", 0))
    role = "adj_close" if role == "close" and re.search(ADJUSTED, folded(name)) else role
    return role, rank + len(_ROLES)


def is_word(name: str) -> bool:
    """Whether `name` names a kind of column."""
    return bool(role_of(name)[0])
