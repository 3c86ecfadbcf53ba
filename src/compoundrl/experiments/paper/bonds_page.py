"""The page of `reproduce bonds`."""

from typing import Any

import pandas as pd

from compoundrl.experiments.page import PAPER, downloads, endings_table, learning_charts, lines, procedure
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.markets.bonds import COUNTRIES
from compoundrl.report.page import Block, Bullets, Callout, Chart, Columns, Section, Table, page

YIELDS = {
    "matched": "These yields are constructed, so that the three bonds have the same mean return. The paper "
    "says that its means are nearly equal, and that simple Q-learning therefore cannot settle.",
    "market": "On the market's yields at the end of 2010 the USA also has the highest mean return, so the "
    "two objectives agree.",
}
INPUTS = (
    "The paper's Table 1 was not available. The UK's market yield and default probability are recalled, with "
    "no source opened; the others are figures for the end of 2010, and may differ from the paper's.",
    "The matched yields are constructed, and were never on offer.",
    "The number of steps is our choice, and the runs, trials and plays follow the wheels. f, γ, α and ε are "
    "the paper's.",
)


def headline(summary: dict[str, Any]) -> tuple[str, list[Table]]:
    """The result in a sentence, and a table for each set of yields."""
    market = summary["market_yields"]
    shares = [f"{one[name]['choices']['USA']:.0%}" for one in (summary, market) for name in ("compound", "simple")]
    sentence = (
        "With yields constructed to make the mean returns equal, {} of compound runs and {} of simple runs "
        "end on the USA, which compounds best. With the market's yields, {} and {} do."
    ).format(*shares)
    return sentence, [endings_table(summary, "Matched yields"), endings_table(market, "Market yields")]


def report(result: Reproduction) -> str:
    """Table 1 and Figures 6 and 7, for each set of yields."""
    sentence, endings = headline(result.summary)
    sections = [Section("", [Callout("Result", sentence), *endings, procedure(result.summary["settings"])])]
    for name, bonds in result.tables["table1_bonds"].groupby("yields", sort=False):
        curves = result.tables[f"figures6_7_{name}_yields"]
        shares = Columns([_shares(objective, rows) for objective, rows in curves.groupby("objective")])
        blocks: list[Block] = [YIELDS[name], _table(bonds), learning_charts(curves, "Figure 6"), shares]
        sections.append(Section(f"{name.title()} yields", blocks))
    sections += [Section("Inputs that are not the paper's", [Bullets(INPUTS)]), downloads(result)]
    return page("Three government bonds", sections, subtitle=f"Section 5.2 of {PAPER}")


def _table(bonds: pd.DataFrame) -> Table:
    columns = {
        "yield": ("Yield a year", ".3%"),
        "default_probability": ("Default in five years", ".1%"),
        "mean_return": ("Mean return", ".3%"),
        "mean_log_return": ("Mean log return", ".5f"),
    }
    rows = [
        [row["bond"], *(format(row[key], form) for key, (_, form) in columns.items())] for _, row in bonds.iterrows()
    ]
    return Table(["Bond", *(label for label, _ in columns.values())], rows, "Table 1. Five-year bonds")


def _shares(objective: str, rows: pd.DataFrame) -> Chart:
    traces = [{"x": rows["step"], "y": rows[bond], "name": bond, "stackgroup": "runs"} for bond in COUNTRIES]
    figure = lines(traces, "Steps of learning", "Share of runs", tickformat=".0%", range=[0, 1])
    return Chart(figure, title=f"Figure 7. What {objective} Q-learning chooses")
