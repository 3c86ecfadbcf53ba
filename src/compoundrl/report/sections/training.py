"""How training went."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from compoundrl.agents.agent import Fit
from compoundrl.evaluation.result import Study
from compoundrl.report.figure import BLUE, ORANGE
from compoundrl.report.page import Block, Bullets, Chart, Columns, Table
from compoundrl.report.thinning import extremes
from compoundrl.report.wording import SAVED, clipped, findings, first_of, number, percent

MOST_FOLDS, MOST_CHARTS, MOST_FINDINGS = 5, 12, 20
GROWTH = {"training_growth": ("Training", BLUE), "validation_growth": ("Validation", ORANGE)}
TITLES = {"dead_units": "Share of dead units", "entropy": "Entropy, in nats"}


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
        found.append(_ladder(fits | {SAVED: final.fit}))
    if warnings := findings(study.summary):
        found.append(Bullets(first_of(warnings, MOST_FINDINGS), "Warnings from training"))
    if charts := _charts(dict(list(fits.items())[-MOST_FOLDS:]) | {SAVED: final.fit}):
        key = "Training, round by round. Bold lines are the saved policy's, and faint ones the latest folds'."
        found += [key, Columns(charts)]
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
    traces: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for place, fit in fits.items():
        for curve, values in sorted(fit.curves.items(), key=lambda item: item[0] not in GROWTH):
            title = "Log growth a bar" if curve in GROWTH else TITLES.get(curve, curve.replace("_", " ").capitalize())
            traces[title] += [_trace(curve, np.asarray(values, float), place)] if len(values) else []
    layout = {"xaxis": {"title": {"text": "Share of training"}, "tickformat": ".0%"}, "yaxis": {"tickformat": ".3~g"}}
    return [
        Chart({"data": drawn, "layout": layout}, clipped(title), height=220)
        for title, drawn in list(traces.items())[:MOST_CHARTS]
    ]


def _trace(curve: str, values: np.ndarray, place: str) -> dict[str, Any]:
    rounds, saved = extremes(values, 100), place == SAVED
    name, colour = GROWTH.get(curve, ("", BLUE))
    return {
        "type": "scatter",
        "mode": "lines" if len(values) > 1 else "markers",
        "x": (rounds + 1) / len(values),
        "y": values[rounds],
        "name": name if name and saved else place,
        "showlegend": bool(name and saved),
        "line": {"color": colour, "width": 2.2 if saved else 1},
        "opacity": 1 if saved else 0.35,
    }
