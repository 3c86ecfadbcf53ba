"""Did it work?"""

from compoundrl.evaluation.result import Study
from compoundrl.evaluation.verdict import odds
from compoundrl.report.page import Block, Bullets, Callout, Chart, Folded, Table, Tiles, Tone
from compoundrl.report.timeline import coinciding, equity_chart, runs_of
from compoundrl.report.wording import (
    OPTIMISTIC,
    RUNS,
    VERDICTS,
    change,
    change_range,
    clipped,
    first_of,
    log_growth,
    multiple,
    number,
    pace,
    percent,
)

TONES: dict[str, Tone] = {"edge": "good", "fragile": "warning", "no-edge": "neutral"}
OPEN_NOTES, MOST_NOTES, LONGEST_NOTE = 6, 200, 1000


def blocks(study: Study) -> list[Block]:
    """The verdict, the headline figures, and equity against the baselines."""
    caption = "Log scale. Dotted lines start the folds, each traded on what earlier bars taught."
    caption = " ".join([caption, *coinciding(study)])
    equity = Chart(equity_chart(study), "What 1 became, after costs", caption, height=400)
    return [*verdict(study), _headlines(study), equity, results(study), *notes(study)]


def verdict(study: Study) -> list[Block]:
    """The verdict in a sentence, and beside it whatever the study found to flatter its own figures."""
    label, optimistic = VERDICTS[study.verdict.name], study.summary["optimistic"]
    sentence = study.verdict.sentence.removeprefix(f"{label}: ")
    text = sentence[0].upper() + sentence[1:]
    doubts = [clipped(doubt, LONGEST_NOTE) for doubt in study.doubts]
    tone = TONES[study.verdict.name]
    if study.strategy.account.ruined:
        tone = "bad"
    elif optimistic or (doubts and tone == "good"):
        tone = "warning"
    if optimistic:
        label, text = f"{label}, on optimistic fills", f"{text} {OPTIMISTIC}"
    return [Callout(label, text, tone), *(Callout("Warning", doubt, "warning") for doubt in doubts)]


def results(study: Study) -> Table:
    """Every run's metrics."""
    years, unit = pace(study.strategy.metrics["years"])
    rows = [
        [
            RUNS[name],
            multiple(log_growth(run.metrics)),
            change(log_growth(run.metrics) / years),
            number(run.metrics["sharpe"]),
            percent(run.metrics["max_drawdown"]),
            number(run.metrics["turnover"] / years, ",.1f"),
        ]
        for name, run in runs_of(study).items()
    ]
    caption = (
        "The constant position is the Kelly bet estimated from each fold's past, rebalanced every bar. "
        "Turnover is in multiples of equity."
    )
    if unit == "overall" and study.strategy.bars_per_year:
        caption += " A yearly Sharpe ratio from so short a span is mostly luck."
    if study.ceiling:
        caption += (
            " The hindsight ceiling rebalances to the fixed weights that turned out best on these very bars. "
            "Nobody could have known them, so it is no baseline."
        )
    header = ["", "Final equity", f"Growth {unit}", "Yearly Sharpe", "Worst drawdown", f"Turnover {unit}"]
    return Table(header, rows, caption=caption, highlight=0)


def notes(study: Study) -> list[Block]:
    """What the reader of the prices and the backtest found."""
    found = [clipped(note, LONGEST_NOTE) for note in study.strategy.notes()]
    shown, rest = found[:OPEN_NOTES], first_of(found, MOST_NOTES)[OPEN_NOTES:]
    more = [Folded(f"{len(found) - OPEN_NOTES:,} more", [Bullets(rest)])] if rest else []
    return [Bullets(shown, "Notes on these figures"), *more] if shown else []


def _headlines(study: Study) -> Tiles:
    run, held, growth = study.strategy, study.baselines["buy_and_hold"], study.verdict.growth
    years, unit = pace(run.metrics["years"])
    interval = f"90% interval: {change_range(growth.low / years, growth.high / years)}" if growth else ""
    drawdown, held_drawdown = (percent(one.metrics["max_drawdown"]) for one in (run, held))
    return Tiles(
        [
            ("Final equity", multiple(log_growth(run.metrics)), f"buy-and-hold {multiple(log_growth(held.metrics))}"),
            (f"Growth {unit}", change(log_growth(run.metrics) / years), interval),
            ("Worst drawdown", drawdown, f"buy-and-hold {held_drawdown}"),
            ("p-value", odds(study.verdict.p_value), "against the hardest baseline"),
        ]
    )
