"""P-values that stay honest when the best of several candidates is picked."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from compoundrl.stats.bootstrap import block_sums, bootstrap_total, lucky_scores, share_as_high, t_statistic


def corrected_p_values(leads: Sequence[NDArray]) -> NDArray[np.float64]:
    """For each candidate's lead, bar by bar, the lowest level at which StepM finds its mean above zero.

    The chance that any candidate without a true lead gets 0.05 or less is at most 5%, however many there are
    and however alike. This is Romano and Wolf's step-down on the resamples that a study's own test uses, and no
    p-value is lower than that test's. The StepM of `arch` gives no p-values, and takes a second to import.
    """
    p_values = np.array([bootstrap_total(lead).p_value for lead in leads])
    sums = [block_sums(lead) for lead in leads]
    # A lead that never varies holds no luck.
    scores = {index: t_statistic(lead) for index, lead in enumerate(leads) if np.ptp(sums[index]) > 1e-12}
    if len(scores) < 2 or len(sums[0]) < 3:
        return p_values
    order = sorted(scores, key=lambda index: -scores[index])
    # As in Hansen's SPA test, a hopeless candidate keeps its deficit, so that adding it costs the others nothing.
    hopeless = -np.sqrt(2 * np.log(np.log(len(sums[0]))))
    lucky = [lucky_scores(sums[index]) + scores[index] * (scores[index] < hopeless) for index in order]
    luckiest_left = np.maximum.accumulate(lucky[::-1])[::-1]
    steps = [share_as_high(luck, scores[index]) for luck, index in zip(luckiest_left, order, strict=True)]
    p_values[order] = np.maximum(p_values[order], np.maximum.accumulate(steps))
    return p_values
