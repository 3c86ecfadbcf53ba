"""A study's report: did it work, how sure is that, what could I lose, and what did it learn."""

from typing import TYPE_CHECKING

from compoundrl.data.prices import counted
from compoundrl.evaluation.result import Study
from compoundrl.report.figure import prepared
from compoundrl.report.page import Section, fragment, page
from compoundrl.report.sections import assumptions, certainty, holdings, losses, orders, outcome, responses, training
from compoundrl.report.timeline import equity_chart
from compoundrl.report.wording import clipped, span

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


def render(study: Study) -> str:
    """The report as one HTML page, under 10 MB however large the study."""
    symbols = study.prices.symbols
    sections = [
        Section("Did it work?", outcome.blocks(study)),
        Section("How sure is that?", certainty.blocks(study)),
        Section("What could I lose?", losses.blocks(study)),
        Section("What did it learn?", [*holdings.blocks(study), *responses.blocks(study), *training.blocks(study)]),
        Section("Trades", orders.blocks(study)),
        Section("Assumptions", assumptions.blocks(study)),
    ]
    subject = ", ".join(map(clipped, symbols)) if len(symbols) <= 4 else counted(len(symbols), "asset")
    subtitle = (
        f"Agent {study.settings.agent} · out of sample from {span(study.prices, study.first_bar)} · "
        f"{counted(len(study.positions), 'bar')} in {counted(len(study.folds), 'fold')}"
    )
    return page(f"Study of {subject}", sections, subtitle=subtitle)


def summary_html(study: Study) -> str:
    """The verdict, the table of results and the notes, for a notebook."""
    return fragment([*outcome.verdict(study), outcome.results(study), *outcome.notes(study)])


def equity_figure(study: Study) -> "Figure":
    """Equity against the baselines, on a log scale."""
    from plotly.graph_objects import Figure

    return Figure(prepared(equity_chart(study)))
