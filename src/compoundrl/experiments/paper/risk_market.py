"""A market with regimes, a rare crash and a cost to switch, on which to compare attitudes to risk.

The fee is about a whole step's gain, as for property. A trade earns it back only while its regime lasts, so a
learner must look several steps ahead.
"""

import numpy as np

from compoundrl.core import books
from compoundrl.markets.mdp import ReturnMDP

REGIMES = ("calm", "turbulent", "falling")
POSITIONS = np.array([0.0, 0.5, 1.0, 2.0])
FEE = 0.1
# By regime: a rise, a fall and the crash. Steps are year-sized, so that a table can tell the actions apart.
MOVES = np.array([[0.20, -0.08, -0.45], [0.40, -0.25, -0.45], [0.15, -0.20, -0.45]])
CHANCES = np.array([[0.69, 0.30, 0.01], [0.53, 0.44, 0.03], [0.45, 0.50, 0.05]])
SWITCHES = np.array([[0.90, 0.07, 0.03], [0.10, 0.70, 0.20], [0.10, 0.05, 0.85]])


def risk_market() -> ReturnMDP:
    """State r·4 + h is regime r with position number h held, and an action is the next position's number.

    To keep the states few, a position does not drift: only a change of position pays the fee.
    """
    regimes, levels = len(REGIMES), len(POSITIONS)
    regime, held, action, move, next_regime = np.indices((regimes, levels, levels, MOVES.shape[1], regimes))
    factor, _ = books.step(POSITIONS[held], POSITIONS[action], MOVES[regime, move], FEE, total=books.alone)
    tables = CHANCES[regime, move] * SWITCHES[regime, next_regime], next_regime * levels + action, factor - 1
    probabilities, next_states, returns = (table.reshape(regimes * levels, levels, -1) for table in tables)
    return ReturnMDP(probabilities, next_states, returns, action_names=[f"{size:g}" for size in POSITIONS])
