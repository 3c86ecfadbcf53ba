"""The page of `reproduce risk`."""

from typing import Any

import pandas as pd

from compoundrl.experiments.page import PAPER, downloads
from compoundrl.experiments.paper.risk import MYOPIC, OPTIMUM
from compoundrl.experiments.paper.risk_market import CHANCES, FEE, MOVES, POSITIONS, REGIMES, SWITCHES
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.report.figure import BLUE, GREY
from compoundrl.report.page import Bullets, Callout, Chart, Columns, Folded, Section, Table, page

METHOD = (
    "Every learner takes {steps:,} steps a run, with ε = {epsilon} and the default step sizes. All but the "
    "compound one learn from the plain return.",
    "Parameters are chosen by the growth of {tuning_runs} runs, and then judged on {runs} fresh ones, from "
    "the seed {seed}. Choosing by true growth needs the market's model, which a real user lacks.",
    "Growth is exact for each learned policy, and ± is its standard error over the runs. A tie is within "
    "{tie:.0%} of the best growth, or within two standard errors.",
    "Drawdown and ruin come from {trials} trials of {plays} steps for each run. Ruin is wealth ever below "
    "{ruin:.0%} of the start.",
    "The market is ours, not the paper's. The rivals' rules are recalled from their papers, not checked against them.",
)


def headline(summary: dict[str, Any]) -> tuple[str, list[Table]]:
    """The result in a sentence and a table."""
    learners = dict(sorted(summary["learners"].items(), key=lambda item: -item[1]["geometric_return"]))
    best = [f"{name} ({one['geometric_return']:.2%})" for name, one in learners.items() if one["ties_for_best"]]
    sentence = (
        f"{'Tied for the' if len(best) > 1 else 'The'} fastest growth a step: {' and '.join(best)}. "
        f"The exact optimum is {summary['optimum']['geometric_return']:.2%}, and without foresight "
        f"{summary['myopic_optimum']['geometric_return']:.2%}."
    )
    rows = [
        [
            name,
            f"{one['geometric_return']:.2%} ± {one['standard_error']:.2%}",
            f"{one['median_max_drawdown']:.0%}",
            f"{one['ruined']:.1%}",
        ]
        for name, one in ({OPTIMUM: summary["optimum"]} | learners | {MYOPIC: summary["myopic_optimum"]}).items()
    ]
    return sentence, [Table(["Learner", "Growth a step", "Median drawdown", "Ruined"], rows)]


def report(result: Reproduction) -> str:
    """The comparison, what each learner does, and how it was tuned."""
    sentence, results = headline(result.summary)
    tuning = result.tables["tuning"]
    judged = result.tables["results"].sort_values("geometric_return")
    charts = [_bars(judged, "geometric_return", "Geometric growth a step"), _bars(judged, "ruined", "Trials ruined")]
    method = Bullets([line.format(**result.summary["settings"]) for line in METHOD])
    sections = [
        Section("", [Callout("Result", sentence), *results, Columns(charts)]),
        Section("What each learner does", [_positions(result.tables["positions"])]),
        Section("The market", [_market()]),
        Section(
            "Method",
            [
                method,
                _tuning(tuning[tuning["chosen"]], "The best parameters"),
                Folded("All that were tried", [_tuning(tuning)]),
            ],
        ),
        downloads(result),
    ]
    subtitle = f"The comparison named as future work in {PAPER}"
    return page("Compound Q-learning against its rivals", sections, subtitle=subtitle)


def _bars(judged: pd.DataFrame, column: str, title: str) -> Chart:
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": judged[column],
        "y": judged["learner"],
        "text": [f"{value:.2%}" for value in judged[column]],
        "insidetextfont": {"color": "white"},
        "marker": {"color": [GREY if name in (OPTIMUM, MYOPIC) else BLUE for name in judged["learner"]]},
    }
    return Chart({"data": [bars], "layout": {"xaxis": {"tickformat": ".0%"}}}, title=title, height=280)


def _positions(table: pd.DataFrame) -> Table:
    rows = [[name, *(f"{size:.2f}" for size in sizes)] for name, *sizes in table.itertuples(index=False)]
    caption = "The position in each regime, as a multiple of wealth, averaged over the runs and the prior holdings."
    return Table(["Learner", *map(str.title, REGIMES)], rows, caption=caption)


def _market() -> Table:
    rows = [
        [
            name.title(),
            *(f"{move:+.0%} with chance {chance:.0%}" for move, chance in zip(MOVES[at], CHANCES[at], strict=True)),
            " / ".join(f"{chance:.0%}" for chance in SWITCHES[at]),
        ]
        for at, name in enumerate(REGIMES)
    ]
    caption = (
        f"The learner sees the regime and its position, and chooses from "
        f"{', '.join(f'{p:g}' for p in POSITIONS)} times its wealth. A change costs {FEE:.0%} of the amount "
        f"traded."
    )
    return Table(["Regime", "Rise", "Fall", "Crash", f"Next: {' / '.join(REGIMES)}"], rows, caption=caption)


def _tuning(table: pd.DataFrame, title: str = "") -> Table:
    rows = [[row.learner, row.parameters, f"{row.geometric_return:.2%}"] for row in table.itertuples()]
    return Table(["Learner", "Parameters", "Growth in tuning"], rows, title)
