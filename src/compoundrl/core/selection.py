"""P-values that stay honest when the best of several candidates is picked."""

from collections.abc import Sequence

import numpy as np
from arch.bootstrap import SPA
from numpy.typing import NDArray

from compoundrl.core.significance import RESAMPLES, block_sums, bootstrap_total


def corrected_p_values(leads: Sequence[NDArray]) -> NDArray[np.float64]:
    """For each candidate's lead, bar by bar, the lowest level at which StepM finds its mean above zero.

    The chance that any candidate without a true lead gets 0.05 or less is at most 5%, however many there are
    and however alike. Each of Romano and Wolf's steps is Hansen's SPA test on the candidates that are left.
    No p-value is lower than the candidate's own, uncorrected one.
    """
    p_values = np.array([bootstrap_total(lead).p_value for lead in leads])
    sums = np.column_stack([block_sums(lead) for lead in leads])
    varied = np.flatnonzero(np.ptp(sums, axis=0) > 1e-12)  # a lead that never varies holds no luck
    if len(varied) < 2 or len(sums) < 3:
        return p_values
    sums = sums[:, varied]
    # `arch` takes losses. The blocks hold the dependence already, and the fixed seed cannot be shopped for.
    test = SPA(np.zeros(len(sums)), -sums, block_size=1, reps=RESAMPLES, bootstrap="circular", seed=0)
    left, so_far = np.ones(len(varied), bool), 0.0
    for best in np.argsort(-sums.mean(axis=0) / sums.std(axis=0)):
        test.subset(left.copy())
        test.compute()
        so_far = max(so_far, test.pvalues["consistent"])
        p_values[varied[best]], left[best] = max(p_values[varied[best]], so_far), False
    return p_values
