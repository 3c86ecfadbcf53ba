"""Did it work?"""

from compoundrl.evaluation.backtest import Backtest
from compoundrl.evaluation.result import Study
from compoundrl.report.page import Block, Bullets, Callout, Chart, Folded, Table, Tiles, Tone
from compoundrl.report.timeline import coinciding, equity_chart, runs_of
from compoundrl.report.wording import RUNS, VERDICTS, change, clipped, multiple, number, odds, pace, percent

TONES: dict[str, Tone] = {"edge": "good", "fragile": "warning", "no-edge": "neutral"}
OPEN_NOTES, MOST_NOTES = 6, 200


def blocks(study: Study) -> list[Block]:
    """The verdict, the headline figures, and equity against the baselines."""
    caption = "Log scale. Dotted lines start the folds, each traded on what earlier bars taught."
    caption = " ".join([caption, *coinciding(study)])
    equity = Chart(equity_chart(study), "What 1 became, after costs", caption, height=400)
    return [*verdict(study), _headlines(study), equity, results(study), *notes(study)]


def verdict(study: Study) -> list[Block]:
    """The verdict in a sentence, after the warning that no figure can be trusted if that is so."""
    label, optimistic = VERDICTS[study.verdict.name], study.settings.fill == "same-close"
    sentence = study.verdict.sentence.removeprefix(f"{label}: ")
    tone = "bad" if study.strategy.account.ruined else "warning" if optimistic else TONES[study.verdict.name]
    text = sentence[0].upper() + sentence[1:]
    if optimistic:
        return [Callout(f"{label}, on optimistic fills", f"{text} No trader can get these fills.", tone)]
    return [Callout(label, text, tone)]


def results(study: Study) -> Table:
    """Every run's metrics."""
    years, unit = pace(study.strategy.metrics["years"])
    rows = [
        [
            RUNS[name],
            multiple(_log_growth(run)),
            change(_log_growth(run) / years),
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
    if years == 1 and study.strategy.bars_per_year:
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
    found = [clipped(note, 1000) for note in study.strategy.notes()]
    shown, rest = found[:OPEN_NOTES], found[OPEN_NOTES:MOST_NOTES]
    if len(found) > MOST_NOTES:
        rest.append(f"summary.json has the other {len(found) - MOST_NOTES:,}.")
    more = [Folded(f"{len(found) - OPEN_NOTES:,} more", [Bullets(rest)])] if rest else []
    return [Bullets(shown, "Notes on these figures"), *more] if shown else []


def _headlines(study: Study) -> Tiles:
    run, held, growth = study.strategy, study.baselines["buy_and_hold"], study.verdict.growth
    years, unit = pace(run.metrics["years"])
    interval = f"90% interval: {change(growth.low / years)} to {change(growth.high / years)}" if growth else ""
    drawdown, held_drawdown = (percent(one.metrics["max_drawdown"]) for one in (run, held))
    return Tiles(
        [
            ("Final equity", multiple(_log_growth(run)), f"buy-and-hold {multiple(_log_growth(held))}"),
            (f"Growth {unit}", change(_log_growth(run) / years), interval),
            ("Worst drawdown", drawdown, f"buy-and-hold {held_drawdown}"),
            ("p-value", odds(study.verdict.p_value), "against the hardest baseline"),
        ]
    )


def _log_growth(run: Backtest) -> float:
    return float(run.account.log_equity[-1])
