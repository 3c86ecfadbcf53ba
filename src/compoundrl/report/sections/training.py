"""How training went."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from compoundrl.agents.agent import Fit
from compoundrl.data.prices import counted
from compoundrl.evaluation.result import Study
from compoundrl.report.figure import COLOURS
from compoundrl.report.page import Block, Bullets, Chart, Columns, Folded
from compoundrl.report.thinning import bars_to_draw
from compoundrl.report.wording import SAVED, clipped, findings, first_of, percent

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
    warnings = first_of(findings(study.summary), MOST_FINDINGS)
    charts = _charts({SAVED: study.final.fit} | dict(list(fits.items())[-MOST_FOLDS:]))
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
