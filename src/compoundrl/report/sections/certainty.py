"""How sure is that?"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from compoundrl.evaluation.result import Study, growth_by_fold
from compoundrl.evaluation.stress import STRESS_TESTS
from compoundrl.evaluation.verdict import LEVEL, odds
from compoundrl.report.figure import BLUE, GREY, INK
from compoundrl.report.page import Block, Bullets, Chart, Columns, Table
from compoundrl.report.timeline import LINES
from compoundrl.report.wording import (
    LOGS,
    RUNS,
    UNDEFINED,
    amount,
    change,
    change_range,
    clipped,
    number,
    pace,
    span,
)
from compoundrl.stats.bootstrap import Total


def blocks(study: Study) -> list[Block]:
    """The leads with their intervals, what would remove them, and each fold and seed."""
    runs = {"strategy": study.strategy, **study.baselines}
    growth = {name: growth_by_fold(run, study.folds) for name, run in runs.items() if name != "cash"}
    if study.strategy.account.ruined:
        ruin = "The strategy lost everything, so there is no lead to test."
        return [ruin, _folds_table(study, growth)]
    costs = [_fee(study), *_harsher_terms(study)] if study.strategy.metrics["trades"] else []
    doubts = Bullets([*_power(study), *costs])
    charts = Columns([_leads_chart(study), _folds_chart(study, growth)])
    return [_leads_table(study), doubts, charts, _folds_table(study, growth)]


def _leads_table(study: Study) -> Table:
    years, unit = pace(study.strategy.metrics["years"])
    rows = []
    for name, lead in study.verdict.leads.items():
        late = study.verdict.delayed_leads[name]
        interval = change_range(lead.low / years, lead.high / years)
        sizes = [change(lead.value / years), interval, change(late.value / years)]
        if study.baselines[name].account.ruined:  # a lead over nothing has no size
            sizes = ["it was ruined", UNDEFINED, UNDEFINED]
        delayed = ["ruin", UNDEFINED] if study.delayed.account.ruined else [sizes[2], odds(late.p_value)]
        rows.append([RUNS[name], sizes[0], odds(lead.p_value), sizes[1], *delayed])
    caption = (
        "A lead is the growth of the strategy's equity over the baseline's. Its p-value is the chance that "
        f"luck alone gives as much, by a block bootstrap. An edge needs every one at or under {LEVEL}. They "
        "do not know how many other files or settings you tried; the compare command corrects for settings."
    )
    header = ["Against", f"Lead {unit}", "p-value", "90% interval", "Lead, a bar late", "p-value, a bar late"]
    return Table(header, rows, caption=caption)


def _power(study: Study) -> list[str]:
    verdict, (years, unit) = study.verdict, pace(study.strategy.metrics["years"])
    if not verdict.detectable_lead:
        return []
    sharpe = verdict.detectable_sharpe
    return [
        "Data: four times in five, this many bars would show a true lead of "
        f"{change(verdict.detectable_lead / years)} {unit}. They would often miss a smaller one."
        + (f" That size of lead has a yearly Sharpe ratio of {number(sharpe, ',.1f')}." if sharpe else "")
    ]


def _fee(study: Study) -> str:
    fee, paid = study.verdict.break_even_fee_bps, study.settings.flat_fee_bps
    if fee is None:
        if all(lead.value > 0 for lead in study.verdict.leads.values()):
            return "Fees: it trades so little that no fee would remove its lead."
        return "Fees: these trades would not have beaten every baseline even with no fee."
    limit = f"{amount(fee, 3)} bp"
    if fee <= paid:
        found = f"and would lead every baseline only below {limit}"
    elif study.verdict.p_value <= LEVEL:
        found = f"and their lead is gone at about {limit}. It would look like luck well before that"
    else:
        found = f"and their lead, which may be luck, is gone at {limit}"
    spread = " Half the spread comes on top of both." * (study.prices.spread is not None)
    own = " An asset's own fee would change by as much." * bool(study.settings.asset_fee_bps)
    return f"Fees: these trades paid {paid:g} bp, {found}.{spread}{own}"


def _harsher_terms(study: Study) -> Iterator[str]:
    years, unit = pace(study.strategy.metrics["years"])
    for key, run in study.stressed.items():
        before, after = (change(one.account.log_equity[-1] / years) for one in (study.strategy, run))
        yield f"{STRESS_TESTS[key].title}: growth {unit} goes from {before} to {after} {STRESS_TESTS[key].terms}."


def _leads_chart(study: Study) -> Chart:
    years, unit = pace(study.strategy.metrics["years"])
    alive = [name for name, run in study.baselines.items() if not run.account.ruined]

    def dots(leads: Mapping[str, Total], name: str, colour: str, shift: float) -> dict[str, Any]:
        value, low, high = np.array([(leads[n].value, leads[n].low, leads[n].high) for n in alive]).T / years
        return {
            "type": "scatter",
            "mode": "markers",
            "name": name,
            "x": value,
            "y": np.arange(len(alive)) + shift,
            "error_x": {"array": high - value, "arrayminus": value - low, "width": 0, "thickness": 2},
            "marker": {"color": colour, "size": 9},
            "hovertemplate": "%{x:+.3~g}",
        }

    traces = [dots(study.verdict.leads, "As traded", BLUE, -0.12)]
    if not study.delayed.account.ruined:
        traces.append(dots(study.verdict.delayed_leads, "A bar late", GREY, 0.12))
    names = [RUNS[name].replace(" ", "\n") for name in alive]
    rows = {"tickvals": range(len(names)), "ticktext": names, "range": [len(names) - 0.5, -0.5]}
    layout = {
        "xaxis": {"tickformat": ",.3~g", "rangemode": "tozero", "zerolinecolor": INK},
        "yaxis": rows | {"zeroline": False, "showgrid": False},
    }
    caption = f"Leads {unit} with 90% intervals, {LOGS}."
    return Chart({"data": traces, "layout": layout}, "Lead over each baseline", caption, height=280)


def _folds_chart(study: Study, growth: Mapping[str, list[float]]) -> Chart:
    folds = np.arange(1, len(study.folds) + 1)
    shown = ("buy_and_hold", "strategy", "constant")  # the seeds' dots fall on the middle bar
    traces: list[dict[str, Any]] = [
        {"type": "bar", "name": RUNS[name], "x": folds, "y": growth[name], "marker": {"color": LINES[name]["color"]}}
        for name in shown
    ]
    if seeds := study.seed_growth:
        marker = {"color": "white", "size": 6, "line": {"color": INK, "width": 1}}
        dots = {"x": np.tile(folds, len(seeds)), "y": np.ravel(seeds), "marker": marker}
        traces.append({"type": "scatter", "mode": "markers", "name": "One seed", **dots})
    layout = {
        "xaxis": {"title": {"text": "Fold"}, "dtick": -(-len(folds) // 10)},
        "yaxis": {"tickformat": ",.3~g", "hoverformat": "+.3~g"},
    }
    ruin = "" if np.isfinite([*growth.values(), *seeds]).all() else " A run has no bar in the fold of its ruin."
    return Chart({"data": traces, "layout": layout}, "Each fold", f"In log growth.{ruin}", height=280)


def _folds_table(study: Study, growth: Mapping[str, list[float]]) -> Table:
    rows = []
    for index, (bars, policy) in enumerate(zip(study.folds, study.policies, strict=True)):
        gains = (UNDEFINED if -np.inf in one[:index] else change(one[index]) for one in growth.values())
        row = [index + 1, *gains]
        # A ruined seed's later folds are 0, which would pass for breaking even.
        if alone := [seed[index] if -np.inf not in seed[:index] else -np.inf for seed in study.seed_growth]:
            row.append(change_range(min(alone), max(alone)))
        rows.append([*row, clipped(policy.fit.model), span(study.prices, bars.start, bars.stop - 1)])
    seeds = ["Each seed alone"] if study.seed_growth else []
    header = ["Fold", *(RUNS[name] for name in growth), *seeds, "What traded", "Bars"]
    return Table(header, rows, "Gain or loss in each fold")
