"""Ranking studies of the same folds, and correcting their verdicts for having picked the best."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.core.metrics import sharpe
from compoundrl.evaluation.backtest import Backtest
from compoundrl.evaluation.result import Study
from compoundrl.evaluation.stress import STRESS_TESTS
from compoundrl.evaluation.verdict import LEVEL, NAMES, deciding, named, rewards
from compoundrl.stats.bootstrap import block_sums
from compoundrl.stats.selection import step_down
from compoundrl.stats.sharpe import deflated_sharpe
from compoundrl.storage.record import strict


def ranked(studies: Mapping[str, Study]) -> dict[str, Any]:
    """The comparison as JSON. The highest growth comes first, and its verdict is the whole's."""
    names = sorted(studies, key=lambda name: -studies[name].strategy.account.log_equity[-1])
    ordered = [studies[name] for name in names]
    p_values = _corrected(ordered, [study.strategy for study in ordered])
    harsher = {}
    if min(p_values) <= LEVEL:  # or else no verdict depends on them
        for key in dict.fromkeys(key for study in ordered for key in study.stressed):
            harsher[key] = _corrected(ordered, [study.stressed.get(key, study.strategy) for study in ordered])
    verdicts = [named(p, {terms: each[place] for terms, each in harsher.items()}) for place, p in enumerate(p_values)]
    ranking = [
        {
            "name": name,
            "verdict": verdict,
            "p_value": p_value,
            "uncorrected_p_value": study.verdict.p_value,
            "deflated_sharpe": confidence,
            **{key: study.summary[key] for key in ("models", "strategy", "baselines")},
            "settings": study.options,
        }
        for name, study, p_value, (verdict, _), confidence in zip(
            names, ordered, p_values, verdicts, _deflated(ordered), strict=True
        )
    ]
    best, shared = ranking[0], ("baselines", "hindsight_ceiling", "optimistic", "data", "versions")
    return strict(
        {
            "best": best["name"],
            "verdict": best["verdict"],
            "p_value": best["p_value"],
            "sentence": _sentence(ranking, ordered[0], verdicts[0][1]),
            "ranking": ranking,
            "notes": _notes(studies),
            **{key: ordered[0].summary[key] for key in shared},
        }
    )


def _corrected(studies: Sequence[Study], runs: Sequence[Backtest]) -> NDArray[np.float64]:
    """As in a study, a run is only as good as its showing against its hardest baseline."""
    pairs = list(zip(runs, studies, strict=True))
    by_baseline = [
        step_down([block_sums(rewards(run) - rewards(study.baselines[name])) for run, study in pairs])[1]
        for name in deciding(studies[0].baselines)
    ]
    return np.where([run.account.ruined for run in runs], 1.0, np.max(by_baseline, axis=0))


def _deflated(studies: Sequence[Study]) -> list[float]:
    """Each strategy's confidence of beating cash, allowing for the number and the spread of the trials."""
    excess = [study.strategy.account.factors - study.baselines["cash"].account.factors for study in studies]
    ratios = [sharpe(returns) for returns in excess]
    variance = float(np.var([ratio or 0.0 for ratio in ratios], ddof=1)) if len(ratios) > 1 else 0.0
    confidences = [math.nan] * len(studies)
    for index, (study, returns, ratio) in enumerate(zip(studies, excess, ratios, strict=True)):
        if ratio is not None and not study.strategy.account.ruined:
            scores = (returns - returns.mean()) / returns.std()
            skew, kurtosis = (float(np.mean(scores**power)) for power in (3, 4))
            confidences[index] = deflated_sharpe(
                ratio, len(returns), skew, kurtosis, trials=len(studies), variance=variance
            )
    return confidences


def _sentence(ranking: Sequence[Mapping[str, Any]], study: Study, failed: str) -> str:
    best, *others = ranking
    if not others:
        return study.verdict.sentence
    subject = f"{best['name']} grew most of the {len(ranking)}"
    beat = "beat every baseline by more than luck explains, allowing for the choice"
    if best["verdict"] == "edge":
        return f"Edge: {subject}, and {beat}, also {STRESS_TESTS['delayed'].terms}."
    if best["verdict"] == "fragile":
        sentence = f"Fragile: {subject}, and {beat}, but not {STRESS_TESTS[failed].terms}."
    elif study.strategy.account.ruined:
        sentence = "No edge: every candidate was ruined."
    elif behind := [NAMES[name] for name, lead in study.verdict.leads.items() if lead.value <= 1e-9]:
        sentence = f"No edge: {subject}, but did not beat {behind[-1]}."
    else:
        sentence = f"No edge: {subject}, but the luckiest of {len(ranking)} could lead by as much."
    edges = [other["name"] for other in others if other["verdict"] == "edge"]
    return f"{sentence} With less growth, these show an edge: {', '.join(edges)}." if edges else sentence


def _notes(studies: Mapping[str, Study]) -> list[str]:
    """What holds for all once, and what holds for one under its name."""
    found = {
        name: dict.fromkeys([*study.summary["notes"], *study.final.fit.findings]) for name, study in studies.items()
    }
    notes = [
        note if all(note in others for others in found.values()) else f"{name}: {note}"
        for name, own in found.items()
        for note in own
    ]
    if len({study.summary["baselines"]["constant"]["log_growth"] for study in studies.values()}) > 1:
        notes.append("Limits differ, so each candidate met its own constant position. The best one's is shown.")
    return list(dict.fromkeys(notes))
