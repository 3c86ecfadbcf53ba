"""What did it hold? Positions over time, each asset's contribution, and for a study why it held them."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.books.backtest import Backtest
from compoundrl.core import books
from compoundrl.data.prices import counted
from compoundrl.report.figure import BLUE, COLOURS, GREY, ORANGE, PERCENT, RULE, SKY, Line, TimeChart, bars_to_draw
from compoundrl.report.page import Block, Bullets, Chart, Columns, Folded, Shares, Table
from compoundrl.report.timeline import over_time, solvent
from compoundrl.report.wording import (
    SAVED,
    SIGNAL_HEADER,
    amount,
    change,
    clipped,
    findings,
    first_of,
    largest_shares,
    pace,
    percent,
    round_count,
    signal_rows,
)
from compoundrl.strategies.agent import Fit
from compoundrl.studies.judgement import Judgement
from compoundrl.studies.study import Study, members_record

LONGEST_LABEL = 26
MOST_CROSSINGS = 200
"""A position that crosses its range more often than this is a blur on a chart, and gets a trailing mean."""
HELD = "After each bar's fill, as a share of equity; the rest is cash."
MOST_SHARES, MOST_ROWS = 10, 1000
MOST_FOLDS, MOST_POINTS, MOST_CHARTS, MOST_FINDINGS = 5, 60, 12, 20
CURVE_TITLES = {
    "training_growth": "Log growth a bar, in training",
    "validation_growth": "Log growth a bar, in validation",
    "dead_units": "Share of dead units",
    "entropy": "Entropy, in nats",
}
SAMPLE, BINS, MOST_FEATURES = 20_000, 10, 3
WEAKEST = 0.05
"""A feature that explains a smaller share of the position's variance is not shown."""
STILL = 1e-6
"""A position that varies by less than this is constant."""
FEATURE_MEANINGS = {
    "return": "the last bar's return, over volatility",
    "return_": "the trend with a half-life of {} bars, over volatility",
    "volatility_": "the log of volatility with a half-life of {} bars",
    "gap": "the move from the last close to the open, over volatility",
    "range": "the bar's range, against volatility",
    "close_in_range": "where the close stands between low (−1) and high (1)",
    "volume": "the log of volume over its average",
    "spread": "the spread, against volatility",
}


def blocks(judged: Judgement) -> list[Block]:
    """The section."""
    found = [*_exposure(judged), *_by_asset(judged)]
    if isinstance(judged, Study):
        found += [*_signals(judged), *_members(judged), *_training(judged), *_features_followed(judged)]
    return sorted(found, key=lambda block: isinstance(block, Folded))


def _exposure(judged: Judgement) -> list[Block]:
    """The position, or the weights and the exposure that they add up to."""
    held = judged.strategy.account.positions
    gross = abs(held).sum(axis=1)
    lived = gross[solvent(judged.strategy)]
    exposure = (
        f"{'Until its ruin it' if judged.strategy.account.ruined else 'It'} was in the market on "
        f"{percent((lived > 5e-4).mean())} of the bars. Its exposure, longs plus shorts, averaged "
        f"{percent(lived.mean())} of equity and was at most {percent(lived.max())}."
    )
    if held.shape[1] == 1:
        return [exposure, _position(judged)]
    lines = [Line("Gross: longs plus shorts", gross)]
    lines += [Line("Net: longs less shorts", held.sum(axis=1), ORANGE)] * bool(held.min() < 0)
    chart = over_time(judged, lines, "Exposure", HELD, scale=PERCENT, steps=True, height=240)
    return [exposure, _weights(judged), Folded("Exposure over time", [chart])]


def _position(judged: Judgement) -> TimeChart:
    held = judged.strategy.account.positions[:, 0]
    lines = [Line("Position", held, width=1.4, fill="tozeroy")]
    if abs(np.diff(held)).sum() > MOST_CROSSINGS * np.ptp(held) and (window := round_count(len(held) / 60)) > 1:
        mean = pd.Series(held).rolling(window).mean().to_numpy()
        lines = [Line(f"Mean of the last {window:,} bars", mean, BLUE, 2), Line("Position", held, SKY, 0.7)]
    return over_time(judged, lines, "Position over time", HELD, scale=PERCENT, steps=True, height=260)


def _weights(judged: Judgement) -> TimeChart:
    held, symbols = judged.strategy.account.positions, judged.prices.symbols
    sizes = abs(held).mean(axis=0)
    order = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes), 1)]
    named, others = np.split(order, [len(COLOURS)])
    lines = [
        Line(clipped(symbols[asset], LONGEST_LABEL), held[:, asset], COLOURS[rank]) for rank, asset in enumerate(named)
    ]
    rest, name = held[:, others], counted(len(others), "other")
    long, short = rest.clip(min=0).sum(axis=1), rest.clip(max=0).sum(axis=1)
    lines += [Line(name + ", long" * bool(short.any()), long, RULE)] * bool(long.any())
    lines += [Line(f"{name}, short", short, GREY)] * bool(short.any())
    return over_time(judged, lines, "Weights over time", HELD, scale=PERCENT, steps=True, stacked=True, height=320)


def _by_asset(judged: Judgement) -> list[Block]:
    """For several assets, each one's part of the strategy's growth, in per cent."""
    run, symbols = judged.strategy, judged.prices.symbols
    if len(symbols) == 1:
        return []
    years, unit = pace(run.metrics["years"])
    earned, growth = contributions(run) / years, run.account.log_equity[-1] / years
    if run.account.ruined or growth > math.log(1e6):
        rest, caption = [], f"Shares of log growth {unit}, after each asset's fees. Ruin counts as a plain return."
    else:
        total = math.expm1(growth)
        earned = earned * (total / growth if growth else 1)
        rest = [("Interest and other costs", total - earned.sum())] * bool(abs(total - earned.sum()) > 5e-7)
        caption = f"After each asset's fees. They add up to the strategy's growth, {percent(total, '+')} {unit}."
    gains = largest_shares(symbols, earned.clip(min=0), MOST_SHARES, "gainer")
    losses = largest_shares(symbols, earned.clip(max=0), MOST_SHARES, "loser")
    shown = Shares([*gains, *losses, *rest], caption=caption)
    return [Folded(f"Each asset's contribution to growth {unit}", [shown, _assets_table(judged, earned)])]


def contributions(run: Backtest) -> NDArray[np.float64]:
    """Each asset's part of the log growth, after its fees: a period's is shared out as its gains were."""
    account = run.account
    traded, fee = abs(account.traded), run.venue.fee[run.first_bar :]
    gains = account.positions * run.price_returns * books.after_fees(traded, fee) - traded * fee
    usable = (account.factors != 1) & (account.factors > 0)  # ruin has no logarithm, and counts as it is
    return np.divide(account.log_returns, account.factors - 1, out=np.ones(len(gains)), where=usable) @ gains


def _assets_table(judged: Judgement, earned: NDArray) -> Folded:
    account, symbols = judged.strategy.account, judged.prices.symbols
    years, unit = pace(judged.strategy.metrics["years"])
    mean, last, turnover = (
        account.positions.mean(axis=0),
        account.positions[-1],
        abs(account.traded).sum(axis=0) / years,
    )
    rows = [
        [clipped(symbols[i]), percent(earned[i], "+"), percent(mean[i]), percent(last[i]), f"{turnover[i]:,.2f}"]
        for i in np.argsort(-abs(earned), kind="stable")[:MOST_ROWS]
    ]
    table = Table(["Asset", "Contribution", "Mean weight", "Last weight", f"Turnover {unit}"], rows)
    return Folded(f"{counted(len(rows), 'asset')} as a table", [table])


def _signals(study: Study) -> list[Block]:
    """What each of the user's columns foretold, and why the largest positions are held."""
    if not (signals := study.summary["signals"]):
        return []
    caption = (
        "The correlation is with the next return, over the whole file, and t is its standard errors. Each signal was "
        "traded on paper before it was learned from. What it added is its part of those trades, after costs."
    )
    rows = [
        [symbol, percent(one["position"], "+"), percent(one["members"], "+"), _strongest(one["expected_bps"])]
        for symbol, one in study.summary["reasons"].items()
    ]
    header = ["Asset", "Position", "Without signals", "Expected a bar, in basis points"]
    why = "A position also stays while leaving it would cost more than that gains, or while a limit needs it."
    return [
        Table(SIGNAL_HEADER, signal_rows(signals), "What each signal foretold", caption),
        *[Table(header, rows, "Why the largest positions are held", why)] * bool(rows),
    ]


def _strongest(expected: Mapping[str, float]) -> str:
    """The three signals that expect most, of those that matter beside the first."""
    ranked = sorted(expected.items(), key=lambda named: -abs(named[1]))[:3]
    kept = [f"{clipped(name, 20)} {amount(bps, 2, '+')}" for name, bps in ranked if abs(bps) > abs(ranked[0][1]) / 10]
    return ", ".join(kept) or "nothing"


def _members(study: Study) -> list[Block]:
    """The members as they stand at the last bar, and their stakes over the span that was judged."""
    pool, members = study.breakdown, members_record(study.breakdown)
    if not pool or not members or len(members) == 1:
        return []
    yearly = pace(study.strategy.metrics["years"])[1] == "a year"
    rows = [
        [
            f"{name.capitalize()} {one['does']}",
            f"{one['stake']:.0%}",
            f"{one['share']:.0%}",
            *[change(one["growth"])] * yearly,
        ]
        for name, one in sorted(members.items(), key=lambda named: -named[1]["stake"])
    ]
    caption = (
        "The agent is a pool of policies. Each member has traded on paper since the file's start, after costs and on "
        "bars that it had not learned from. Its stake, or share of the account, rests on that record and on the "
        "evidence for what it has learned."
    )
    header = ["Member", "Stake", "Share of the target", *["Growth a year on paper"] * yearly]
    table = Table(header, rows, "Why it holds the target position", caption, worded=True)
    # A stake holds from one review to the next, so the chart starts with the last review before the span.
    start = study.first_bar + study.strategy.venue.delay
    first = max(int(pool.bars.searchsorted(start, "right")) - 1, 0)
    time = study.prices.time[np.maximum(pool.bars[first:], start)]
    lines = [
        Line(name.capitalize(), pool.stakes[first:, place], COLOURS[place % len(COLOURS)])
        for place, name in enumerate(members)
    ]
    return [table, TimeChart(time, lines, "Each member's stake over time", scale=PERCENT, steps=True, stacked=True)]


def _training(study: Study) -> list[Block]:
    """What went wrong in words, and the training curves."""
    fits = {f"fold {number}": policy.fit for number, policy in enumerate(study.policies, 1)}
    warnings = first_of(findings(study.summary), MOST_FINDINGS)
    charts = _training_charts({SAVED: study.final.fit} | dict(list(fits.items())[-MOST_FOLDS:]))
    return [
        *[_saved_policy(study)] * study.learned,
        *[Bullets(warnings, "Warnings from training")] * bool(warnings),
        *[Folded("Training curves", [Columns(charts)])] * bool(charts),
    ]


def _saved_policy(study: Study) -> str:
    fit, scale = study.final.fit, study.final.scale
    scaled = f" It trades {percent(scale)} of its learned bet." * (scale != 1)
    if fit.lasts:
        due = counted(fit.lasts, "bar")
        return f"The saved policy goes on from the one that was judged. Its next refit is due in {due}.{scaled}"
    return (
        f"The saved policy, which gives the target position, is “{clipped(fit.model)}”. It came from the same "
        f"procedure on all of the bars, so no figure here tests that very policy.{scaled}"
    )


def _training_charts(fits: Mapping[str, Fit]) -> list[Block]:
    """A chart for each curve, with a colour for each fit that has it."""
    traces: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for (place, fit), colour in zip(fits.items(), COLOURS, strict=False):
        for curve in (curve for curve, values in fit.curves.items() if len(values)):
            traces[curve] += _curve_lines(fit, curve, place, colour)
    along = "Updates" if any(fit.seed_curves for fit in fits.values()) else "Round of training"
    layout = {"xaxis": {"title": {"text": along}}, "yaxis": {"tickformat": ".3~g"}, "showlegend": True}
    return [
        Chart(
            {"data": traces[curve], "layout": layout},
            CURVE_TITLES.get(curve) or clipped(curve.replace("_", " ").capitalize()),
            "Dotted lines are the saved policy's seeds." * any(not trace["showlegend"] for trace in traces[curve]),
            height=300,
        )
        for curve in sorted(traces, key=lambda curve: "growth" not in curve)[:MOST_CHARTS]
    ]


def _curve_lines(fit: Fit, curve: str, place: str, colour: str) -> Iterator[dict[str, Any]]:
    """The mean over the seeds, and each of the saved policy's if it has several."""
    name = place.removeprefix("the ").capitalize()
    mean, seeds = np.asarray(fit.curves[curve], float), fit.seed_curves.get(curve, [])
    steps = np.asarray(fit.seed_curves["step"][0]) if seeds else np.arange(1, len(mean) + 1)
    kept = bars_to_draw([mean], MOST_POINTS)
    trace = {"type": "scatter", "mode": "lines" if len(mean) > 1 else "markers", "x": steps[kept]}
    yield trace | {"y": mean[kept], "name": name, "showlegend": True, "line": {"color": colour, "width": 2}}
    for seed, values in enumerate(seeds if len(seeds) > 1 and place == SAVED else ()):
        look = {"showlegend": False, "line": {"color": colour, "width": 1, "dash": "dot"}}
        yield trace | {"y": np.asarray(values, float)[kept], "name": f"{name}, seed {seed}"} | look


@dataclass(frozen=True)
class Response:
    """The mean position in each of up to ten equally full bins of a feature."""

    feature: str
    meaning: str
    """Empty for the user's own columns, whatever they are called."""
    values: NDArray
    positions: NDArray
    explained: float
    """The share of the position's variance that the bins explain."""


def _features_followed(study: Study) -> list[Block]:
    """A chart for each of the closest features."""
    found = [response for response in responses(study) if response.explained >= WEAKEST]
    if not found:
        return []
    preface = (
        "The position moved most closely with the features below. Features overlap, so this "
        "shows what the position goes with, and not that the feature predicts anything."
    )
    return [
        Folded(
            "What the position follows",
            [preface, Columns([_response_chart(response) for response in found[:MOST_FEATURES]])],
        )
    ]


def responses(study: Study) -> list[Response]:
    """Every feature's response, the closest first, from a sample of the priced out-of-sample bars."""
    positions = study.strategy.account.positions
    count = min(len(positions), max(SAMPLE // positions.shape[1], 200))
    rows = np.random.default_rng(0).choice(len(positions), count, replace=False)
    bars = rows + study.first_bar
    priced = ~np.isnan(study.prices.close[bars])
    # Each fold has its own policy. Left in, their levels would seem to follow any slow feature.
    folds = np.searchsorted([fold.stop for fold in study.folds], bars, side="right")
    held = pd.DataFrame(np.where(priced, positions[rows], np.nan))
    moves = (held - held.groupby(folds).transform("mean")).to_numpy()[priced]
    if moves.std() < STILL:
        return []
    features, level = study.history.features[bars][priced], positions[rows][priced].mean()
    names, built_in = study.history.features.names, study.history.features.built_in.shape[-1]
    found = [
        _response(name, _meaning(name) if index < built_in else "", features[:, index], moves, level)
        for index, name in enumerate(names)
    ]
    return sorted(filter(None, found), key=lambda response: -response.explained)


def _meaning(name: str) -> str:
    stem = name.rstrip("0123456789")
    return FEATURE_MEANINGS.get(stem, "").format(name.removeprefix(stem))


def _response(name: str, meaning: str, values: NDArray, moves: NDArray, level: float) -> Response | None:
    order = values.argsort()[: np.count_nonzero(~np.isnan(values))]  # blanks sort last
    if not len(order):
        return None
    values = values[order].astype(float)
    cuts = np.linspace(0, len(order), min(BINS, len(order)) + 1).astype(int)[1:-1]
    borders = (values[cuts - 1] + values[cuts]) / 2
    # Both sides, so that a value that many bars share, as in a flag, has a bin to itself.
    edges = np.unique([0, *values.searchsorted(borders, "left"), *values.searchsorted(borders, "right"), len(order)])
    centres, means = (np.add.reduceat(column, edges[:-1]) / np.diff(edges) for column in (values, moves[order]))
    explained = float(np.diff(edges) @ means**2 / (moves @ moves))
    return Response(name, meaning, centres, means + level, explained)


def _response_chart(response: Response) -> Chart:
    trace = {"type": "scatter", "mode": "lines+markers", "line": {"color": BLUE}}
    figure = {
        "data": [trace | {"x": response.values, "y": response.positions}],
        "layout": {"yaxis": {"tickformat": ",.3~%", "rangemode": "tozero", "title": {"text": "Mean position"}}},
    }
    caption = f"Explains {response.explained:.0%} of the position's variance within folds."
    meaning = f" It is {response.meaning}." if response.meaning else ""
    return Chart(figure, clipped(response.feature), caption + meaning, height=220)
