"""How training went."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from compoundrl.agents.agent import Fit
from compoundrl.evaluation.result import Study
from compoundrl.report.figure import COLOURS
from compoundrl.report.page import Block, Bullets, Chart, Columns, Folded, Table
from compoundrl.report.thinning import bars_to_draw
from compoundrl.report.wording import SAVED, clipped, findings, first_of, number, percent

MOST_FOLDS, MOST_CHARTS, MOST_FINDINGS = 5, 12, 20
TITLES = {
    "training_growth": "Log growth a bar, in training",
    "validation_growth": "Log growth a bar, in validation",
    "dead_units": "Share of dead units",
    "entropy": "Entropy, in nats",
}


def blocks(study: Study) -> list[Block]:
    """What went wrong in words, and the training curves."""
    fits = {f"fold {number}": policy.fit for number, policy in enumerate(study.policies, 1)}
    final = study.final
    scaled = f", at {percent(final.scale)} of its learned bet" if final.scale != 1 else ""
    found: list[Block] = [
        f"The saved policy, which the signal command trades, is “{clipped(final.fit.model)}”{scaled}. "
        "It came from the same procedure on all of the bars, so no figure here tests that very policy."
    ]
    if any(fit.details.get("rungs") for fit in fits.values()):
        found.append(Folded("Model selection", [_ladder(fits | {SAVED: final.fit})]))
    if warnings := findings(study.summary):
        found.append(Bullets(first_of(warnings, MOST_FINDINGS), "Warnings from training"))
    if charts := _charts({SAVED: final.fit} | dict(list(fits.items())[-MOST_FOLDS:])):
        found.append(Folded("Training curves", [Columns(charts)]))
    return found


def _ladder(fits: Mapping[str, Fit]) -> Table:
    """Why the default agent chose each model."""
    tried = {place: fit.details.get("rungs", {}) for place, fit in fits.items()}
    names = list(dict.fromkeys(name for rungs in tried.values() for name in rungs))
    rows = [
        [
            place.capitalize(),
            fits[place].model,
            *(number(rungs.get(name, {}).get("evidence"), ",.1f") for name in names),
        ]
        for place, rungs in tried.items()
    ]
    caption = (
        "The evidence for each model's forecast in the training bars, in standard errors. A model replaces "
        "the constant position only with strong evidence, and if trading on it also pays after costs."
    )
    return Table(["", "Chosen", *(name.capitalize() for name in names)], rows, "Why these models", caption)


def _charts(fits: Mapping[str, Fit]) -> list[Block]:
    """A chart for each curve, with a line for each fit that has it."""
    traces: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for (place, fit), colour in zip(fits.items(), COLOURS, strict=False):
        for curve, values in fit.curves.items():
            traces[curve] += [_trace(np.asarray(values, float), place, colour)] if len(values) else []
    axes = {"xaxis": {"title": {"text": "Share of training"}, "tickformat": ".0%"}, "yaxis": {"tickformat": ".3~g"}}
    return [
        Chart({"data": traces[curve], "layout": axes | {"showlegend": True}}, _title(curve), height=260)
        for curve in sorted(traces, key=lambda curve: "growth" not in curve)[:MOST_CHARTS]
        if traces[curve]
    ]


def _title(curve: str) -> str:
    return TITLES.get(curve) or clipped(curve.replace("_", " ").capitalize())


def _trace(values: np.ndarray, place: str, colour: str) -> dict[str, Any]:
    rounds = bars_to_draw([values], 200)
    return {
        "type": "scatter",
        "mode": "lines" if len(values) > 1 else "markers",
        "x": (rounds + 1) / len(values),
        "y": values[rounds],
        "name": place.removeprefix("the ").capitalize(),
        "line": {"color": colour, "width": 1.6},
    }
