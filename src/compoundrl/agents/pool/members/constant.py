"""The member that holds the best constant position for the bars so far."""

import numpy as np
from numpy.typing import NDArray

from compoundrl.agents.agent import State
from compoundrl.agents.constant import all_in, constant_kelly
from compoundrl.agents.pool.member import Span
from compoundrl.agents.tensors import Tensors
from compoundrl.markets.history import History


class Constant:
    """Kelly's weights, or under the simple objective all that the limits allow."""

    def learn(self, past: Span[History], earlier: Tensors) -> Tensors:
        """See `Member`."""
        best = constant_kelly if past.settings.objective == "compound" else all_in
        return {"weights": best(past.seen, past.settings)}

    def positions(self, learned: Tensors, span: Span, state: State) -> NDArray:
        """See `Member`."""
        return np.broadcast_to(learned["weights"], span.live.shape)
