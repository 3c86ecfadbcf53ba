"""Whether live results agree with the backtest, in words."""

from dataclasses import dataclass
from typing import Literal

from numpy.typing import NDArray

from compoundrl.data.prices import counted
from compoundrl.evaluation.judging.verdict import odds
from compoundrl.evaluation.live.fills import Slippage
from compoundrl.stats.sequential import LEVEL, Expectation

EARLY = 20
"""Bars in which only a crash could show."""


@dataclass(frozen=True)
class Status:
    """`behind` stays so, since its test allows for having been looked at after every bar."""

    name: Literal["agrees", "behind", "too-early"]
    sentence: str
    p_value: float
    bars: int
    fills: int
    slippage_bps: float | None
    assumed_bps: float | None


def status_of(expectation: Expectation, returns: NDArray, slippage: Slippage) -> Status:
    """Of an account with these live `returns`."""
    p_value, bars = float(expectation.p_values(returns).min(initial=1)), counted(len(returns), "bar")
    name: Literal["agrees", "behind", "too-early"]
    if (returns <= -1).any():
        name, sentence = "behind", "Behind: the account was ruined."
    elif p_value <= LEVEL:
        name, sentence = "behind", f"Behind: results have trailed the backtest by more than luck (p {odds(p_value)})."
    elif len(returns) < EARLY:
        name, sentence = "too-early", f"Too early to tell, after {bars}."
    else:
        name, sentence = (
            "agrees",
            f"After {bars}, results are within what the backtest allows. That is no proof of an edge.",
        )
    if slippage.fills:
        sentence += f" Fills cost {slippage.slippage_bps:.1f} basis points, against {slippage.assumed_bps:.1f} assumed."
    return Status(name, sentence, p_value, len(returns), **vars(slippage))
