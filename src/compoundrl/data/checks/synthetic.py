"""Series that nobody can trade at, and whose next move is far too easy to foretell.

Some are made from prices with hindsight or with memory: averaged, smoothed, interpolated, or drawn as a chart's bricks
and lines. Others are levels that cannot be bought and held: a volatility index, a yield, an indicator.
"""

import re
from collections.abc import Iterator

import numpy as np

from compoundrl.data.checks.leaks import CEILING, SURE, among, is_beyond, standardised
from compoundrl.data.checks.series import SAMPLE, WINDOW, Bars, is_rounded, once_for_each, volatility
from compoundrl.data.checks.ticks import limit_runs
from compoundrl.data.prices import Indices, Prices, Values

OF_OPENS, OF_CLOSES, WINDOW_CEILING = (CEILING, SURE), (0.4, 6.5), 0.6
"""Ceilings, with their margins in standard errors. The closes of old daily indices reach 0.53 for five years."""
BRICKS = 4096
"""Bars that are enough to show a chart of bricks."""
LEAST_TURNS = 6
"""A line that turns less often was drawn by hand, and deceives nobody."""
ECHOES = {(1, 2): 0.25, (2, 3, 4): 0.2}
"""Mean autocorrelations that no liquid market has, by their lags."""
GONE, LONGEST = 0.05, 30
"""The autocorrelation that counts as none, and the last lag that is looked at."""
WILD = 0.028
"""The volatility a bar from which a level that always comes back would make its holder rich."""
STRONG, LIKELY = 4.3, 3.0
"""The t-statistics of a pull to the mean that a random walk shows once in 2,000 times, and once in 30."""
SLOWEST = 0.005
"""The share of its distance from the mean that such a level makes up in a bar, at the least."""
FEW, TIED, CERTAIN = 32, 0.8, 8.0
"""The most series that are searched for an indicator, its least correlation with a price, and its least pull."""
VOLATILITY = (
    r"\b(v?vix(cls|9d|[136]m)?|v[xj][ndov](cls)?|[ro]vx|gvz|v[12]x|v2tx|vstoxx|vdax|indiavix|dvol|volatility)\b"
)
YIELD = (
    r"\b(yields?|yld|ytm|pct|percent|rendite|zins|treasury|t ?bill|libor|sofr|e[ou][nr]i(a|bor)|"
    r"fed ?funds|(interest|policy) rate|(dgs|dtb|gs|usgg)\d+\w*|tnx|irx|fvx|tyx|[a-z]{0,4}\d\d?y(r|ears?)?|y\d\d?)\b"
)
RATE = r"\brates?\b"
"""Alone in a file, this is mostly a rate of exchange."""
INDICATOR = r"\b(rsi|stoch(astic)?|adx|atr|mfi|oscillator|ratio|sentiment|vol|iv)\d*\b"
HELD = r"\b(fund|etf|etn|fut|futures?|nav|high|dividend|return|tr|exchange|fx)\b"
"""Words that name something that can be held, whatever else the name says."""


@np.errstate(all="ignore")
def synthetic(bars: Bars) -> str:
    """Why nobody can have traded at these prices, or nothing."""
    at, moves = bars.sample
    if np.count_nonzero(np.diff(moves[moves != 0] > 0)) < LEAST_TURNS or bars.is_cash_like:
        return ""
    high, low = bars.field("high"), bars.field("low")
    locked = limit_runs(moves)
    if high is not None and low is not None and (flat := high[at + 1] == low[at + 1]).mean() < 0.5:
        locked |= flat
    moves = np.where(locked, np.nan, moves)  # A locked limit foretells the next bar, but takes no order
    cause = _interleaved(bars) or _bricks(bars, moves) or _foretold(bars, at, moves)
    cause = cause or _interpolated(bars, at, moves) or _zigzag(moves)
    return cause and (
        f"{bars.symbol} is no price that anyone traded at: {cause}. Give the traded prices, leave it out with "
        "--symbols, name it in --features, or give --trust synthetic to trade it as it is."
    )


def _foretold(bars: Bars, at: Indices, moves: Values) -> str:
    assets = len(bars.prices.symbols)
    for earlier, later, (ceiling, sure), finding in _pairs(bars, at, moves):
        products, counts = (earlier * later).sum(axis=1), np.isfinite(moves).sum(axis=1)
        whole, each = products.sum() / counts.sum(), products / np.maximum(counts, 1)
        if is_beyond(whole, min(counts.sum(), len(bars)), ceiling, among(assets, sure)):
            return finding.format(f"a correlation of {whole:.2f}")
        if (beyond := is_beyond(each, counts, WINDOW_CEILING, among(assets))).any():
            window = beyond.argmax()
            span = f"from {bars.time(at[window, 0])} to {bars.time(at[window, -1])}"
            return finding.format(f"a correlation of {each[window]:.2f} {span}")
    return ""


def _pairs(bars: Bars, at: Indices, moves: Values) -> Iterator[tuple[Values, Values, tuple[float, float], str]]:
    """What is known before an order fills, beside what comes after; the ceiling; and what it means if they agree."""
    if (opens := bars.field("open")) is not None:
        opened, closed, blank = opens[at + 1], bars.close[at + 1], 0 * moves
        body = standardised(np.log(closed / opened) + blank)
        held = standardised(np.log(opened / opens[at]) + np.roll(blank, 1, axis=1))
        charted = "as in Heikin-Ashi, Renko or line-break bars"
        yield body[:, :-2], held[:, 2:], OF_OPENS, f"each bar foretells the move from the next open ({{}}), {charted}"
        if (high := bars.field("high")) is not None and (low := bars.field("low")) is not None:
            middle = standardised(np.log((high[at + 1] + low[at + 1]) / 2 / closed) + blank)
            middle -= body * np.mean(middle * body)  # or else a mere reversal would be blamed on the range
            yield middle[:, :-2], held[:, 2:], OF_OPENS, "each high and low foretell a later move ({})"
        gap = standardised(np.round(np.log(opened / bars.close[at]), 7) + blank)
        yield gap, body, OF_OPENS, f"each open foretells its own bar's close ({{}}), {charted}"
    scores = standardised(moves)
    smooth = "foretells the next ({}), as in a series that is averaged, smoothed or interpolated"
    yield scores[:, :-1], scores[:, 1:], OF_CLOSES, f"each move {smooth}"
    totals = scores.cumsum(axis=1)
    # Noise on top hides little over five bars. Moves that cancel within them are a cycle, and no smoothing.
    fives = totals[:, 5:] - totals[:, :-5]
    fives = standardised(fives) * (fives.var(axis=1, keepdims=True) > 6)
    yield fives[:, :-6], fives[:, 6:], OF_CLOSES, f"each move over five bars {smooth}"


def _interpolated(bars: Bars, at: Indices, moves: Values) -> str:
    """A filled gap is a straight line, so the moves into and out of a filled bar are equal.

    Ticks and coin tosses make moves equal too, but as often when they are opposite or a few bars apart.
    """
    sizes = np.abs(moves)
    telling = sizes > 0.15 * np.nanmean(sizes)  # Repeats become equal little moves when prices are deflated

    def equal(others: Values) -> np.ndarray:
        return (np.abs(moves - others) < 0.03 * sizes) & telling

    following = np.roll(moves, -1, axis=1)
    straight = equal(following)
    count, chance = straight.sum(), max(equal(-following).sum(), equal(np.roll(moves, -4, axis=1)).sum())
    sure = among(len(bars.prices.symbols), 5)
    if (count - 2 * chance) * min(len(bars) / moves.size, 1) < sure * np.sqrt(chance + 30):
        return ""
    clearest = 1 + int(at.flat[np.where(straight, np.abs(following / moves - 1), np.inf).argmin()])
    return (
        f"{count / moves.size:.0%} of its closes lie halfway between their neighbours, as at {bars.time(clearest)}, "
        "so gaps in it were interpolated"
    )


def _bricks(bars: Bars, moves: Values) -> str:
    """A bar that ends once the price has gone a set distance ends at a price that the chart chose."""
    close = bars.close[:BRICKS]
    high, low = (values if values is None else values[:BRICKS] for values in map(bars.field, ("high", "low")))
    if len(close) < 50 or bars.field("spread") is not None:
        return ""
    if high is not None and low is not None and _are_one_size(high - low):
        at_an_end = np.isclose(close, high, 1e-7) | np.isclose(close, low, 1e-7)
        if at_an_end.mean() > 0.9 and len(np.unique(close)) > 10:
            return "its bars all have one range and close at an end of it, as range or Renko bars do"
    rising = np.diff(close) > 0
    persists = (rising[1:] == rising[:-1]).mean() - rising.mean() ** 2 - (~rising).mean() ** 2
    if persists <= 2 / np.sqrt(len(close)):
        return ""
    is_untimed = bars.prices.dated and np.mean(bars.prices.gaps == bars.prices.bar_seconds) < 0.5
    if _are_one_size(np.abs(np.diff(close))) or (is_untimed and _are_one_size(np.abs(moves))):
        return "it moves by one or two bricks on every bar, and mostly goes on as it went, as Renko bars do"
    return ""


def _are_one_size(sizes: Values) -> bool:
    multiples = sizes / (np.sort(sizes, axis=None)[sizes.size // 10] or np.nan)
    return bool(((np.abs(multiples - 1) < 0.03) | (np.abs(multiples - 2) < 0.06)).mean() > 0.9)


def _zigzag(moves: Values) -> str:
    """Bid-ask bounce turns two times in three at most, or else by one spread each time."""
    sizes = np.abs(moves)
    if moves.size < 50 or (moves[:, 1:] * moves[:, :-1] < 0).mean() < 0.95 or sizes.std() < 0.3 * sizes.mean():
        return ""
    return "it turns on every bar, as the peaks and troughs of a Kagi or zigzag chart do"


def _interleaved(bars: Bars) -> str:
    """No walk has steps as wide as its whole range. A few prices in turn were written by hand."""
    levels = np.log(bars.close[:WINDOW])
    steps = np.abs(np.diff(levels))
    if len(steps) < 100 or not np.quantile(steps, 0.75) > max(0.1, levels.std()) or len(np.unique(levels)) < 30:
        return ""
    return "it leaps to and fro, as rows of several assets do that --columns symbol=NAME would tell apart"


@once_for_each
@np.errstate(all="ignore")
def smoothing_span(prices: Prices) -> int:
    """The most rows over which an asset's moves echo, where they do so as strongly as an average's; else 0.

    Such smoothing is too light to be refused: a real trend or an old index can look the same.
    """
    return max(map(_span, Bars.each(prices, not prices.trusts("synthetic"))), default=0)


def _span(bars: Bars) -> int:
    if len(bars) <= WINDOW or bars.is_cash_like:
        return 0
    scores = standardised(bars.sample[1])

    def autocorrelation(lag: int) -> float:
        return float(np.mean(scores[:, lag:] * scores[:, :-lag]))

    if all(np.mean([autocorrelation(lag) for lag in lags]) < ceiling for lags, ceiling in ECHOES.items()):
        return 0
    lag = next((lag for lag in range(3, LONGEST) if autocorrelation(lag) < GONE), LONGEST)
    rows_a_bar = np.ptp(bars.row(np.array([0, len(bars) - 1]))) / (len(bars) - 1)
    return round(1.5 * lag * rows_a_bar)  # The echo's tail is lost in the noise


def is_named_as_a_level(symbol: str) -> bool:
    """Whether the name gives cause to look at the numbers."""
    return bool(re.search(f"{VOLATILITY}|{YIELD}|{RATE}|{INDICATOR}", _words(symbol)))


def _words(symbol: str) -> str:
    name = re.sub(r"[\W_]+", " ", symbol.casefold())
    return "" if re.search(HELD, name) else name


@np.errstate(all="ignore")
def level(bars: Bars) -> str:
    """Why this series cannot be held, or nothing.

    A name alone is no evidence, since RSI is also a share and VIX a future: the numbers must fit it.
    """
    name, close, each_bar = _words(bars.symbol), bars.close, volatility(bars.close)
    if not np.isfinite(each_bar):
        return ""
    yearly = each_bar * np.sqrt(bars.per_year)
    # An indicator has no opens, and a volatility index is not this wild within a day.
    wild = each_bar > WILD and yearly > 0.4 and (bars.per_year < 400 or bars.field("open") is None)
    if re.search(VOLATILITY, name) and yearly > 0.4 and close.min() > 3 and close.max() < 400 and is_rounded(close, 2):
        cause = "it is named and quoted as a volatility index"
    elif re.search(YIELD + f"|{RATE}" * (len(bars.prices.symbols) > 1), name) and close.max() < 25 and yearly > 0.08:
        cause = "it is named and quoted as a yield or a rate of interest"
    elif wild or re.search(INDICATOR, name):
        pull = _pull(np.log(close[-4 * SAMPLE :]))
        if pull < (LIKELY if re.search(f"{INDICATOR}|{VOLATILITY}", name) else among(len(bars.prices.symbols), STRONG)):
            return ""
        cause = (
            f"it moves by {each_bar:.1%} a bar, yet always comes back to about {np.median(close):.3g} "
            f"(t = {pull:.1f}), as a volatility index or an indicator does"
        )
    else:
        return ""
    return _refusal(bars.symbol, cause)


@np.errstate(all="ignore")
def indicator(prices: Prices) -> str:
    """Which series of a small table is computed from another, or nothing.

    It moves with that price, yet comes back to its own mean while the price wanders. Hedged, it could not lose.
    """
    if not 1 < len(prices.symbols) <= FEW or np.count_nonzero(rows := prices.fillable.all(axis=1)) < 100:
        return ""
    levels = np.log(prices.close[rows][-SAMPLE:].T)
    scores = standardised(np.diff(levels))
    together = scores @ scores.T / scores.shape[1] * (1 - np.eye(len(levels)))
    for one, other in enumerate(np.abs(together).argmax(axis=1)):
        if abs(together[one, other]) > TIED and (pull := _pull(levels[one], scores[other])) > CERTAIN:
            cause = f"it moves with {prices.symbols[other]}, yet always comes back to its mean (t = {pull:.1f})"
            if _pull(levels[other]) < LIKELY and _pull(levels[one]) > LIKELY:
                return _refusal(prices.symbols[one], f"{cause}, as an indicator of that price does")
    return ""


def _refusal(symbol: str, cause: str) -> str:
    return (
        f"{symbol} is a level that cannot be bought and held: {cause}. Beside other prices, give --features "
        f"{symbol} to let the agent see it, or leave it out with --symbols. --trust level trades it as a price."
    )


def _pull(levels: Values, hedge: Values | None = None) -> float:
    """The t-statistic with which log `levels` foretell a move back, beyond what standardised moves `hedge` explain.

    Skipping a bar leaves bid-ask bounce out.
    """
    distance = levels[:-2] - levels.mean()
    if np.count_nonzero(np.diff(distance > 0)) < 12 or len(np.unique(levels[:SAMPLE])) < 30:
        return 0.0
    moves = np.diff(levels)
    moves = (moves if hedge is None else moves - hedge * np.mean(hedge * moves))[1:]
    products = distance * (moves - moves.mean())
    is_slow = -products.sum() < SLOWEST * (distance @ distance)
    return 0.0 if is_slow else float(-products.sum() / np.sqrt(products @ products))
