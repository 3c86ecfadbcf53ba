"""The tabular update rules, each for one step and in plain arithmetic.

A rule never sees the objective: its reward is already log(1 + f·R) or f·R. It is a named tuple, so that
compiled code takes its parameters as data and one compilation serves a whole sweep.
"""

from typing import NamedTuple, Protocol

from compoundrl.core.books import Values, positive
from compoundrl.core.errors import require


class Step(NamedTuple):
    """One step of experience, and what the table made of it before the update."""

    reward: Values
    discount: Values
    value: Values
    """Q(s, a)."""
    best_next: Values
    """The largest Q(s′, ·); 0 if s′ is terminal."""
    chosen_next: Values = 0.0
    """Q(s′, a′) for the action that the policy draws in s′; 0 if s′ is terminal."""
    greedy: Values = True
    """Whether a had the highest value in s."""
    average: Values = 0.0
    """The rule's own running figure, which starts at 0."""

    @property
    def error(self) -> Values:
        """The bracket of equations 11 and 12."""
        return self.reward + self.discount * self.best_next - self.value


class Update(NamedTuple):
    """What a rule asks for: Q(s, a) moves by the step size times `error`."""

    error: Values
    trace_kept: Values | None = None
    """The share of every eligibility trace that survives into this step; None for no traces."""
    average_change: Values = 0.0


class Rule(Protocol):
    """A named tuple of parameters with this method."""

    def update(self, step: Step) -> Update:
        """What to learn from `step`."""


class QLearning(NamedTuple):
    """Equations 11 and 12. With `trace_decay`, Watkins's Q(λ), whose traces end at an exploring action."""

    trace_decay: float | None = None

    def update(self, step: Step) -> Update:
        kept = None if self.trace_decay is None else step.discount * self.trace_decay * step.greedy
        return Update(step.error, kept)


class Sarsa(NamedTuple):
    """Learns the value of the policy that it follows, exploration included. With `trace_decay`, Sarsa(λ)."""

    trace_decay: float | None = None

    def update(self, step: Step) -> Update:
        kept = None if self.trace_decay is None else step.discount * self.trace_decay
        return Update(step.reward + step.discount * step.chosen_next - step.value, kept)


class ProfitSharing(NamedTuple):
    """Online profit sharing: each reward is credited to the pairs before it. The table holds no values."""

    def update(self, step: Step) -> Update:
        return Update(step.reward, step.discount)


class RiskSensitive(NamedTuple):
    """After Mihatsch and Neuneier: negative TD errors weigh 1 + κ and positive ones 1 − κ."""

    kappa: float = 0.5

    def update(self, step: Step) -> Update:
        return Update(step.error - self.kappa * abs(step.error))


class VariancePenalised(NamedTuple):
    """Q-learning on the reward less `penalty` times its squared distance from the greedy steps' mean."""

    penalty: float = 0.5
    average_step: float = 0.001

    def update(self, step: Step) -> Update:
        deviation = step.reward - step.average
        error = step.error - self.penalty * deviation**2
        return Update(error, average_change=self.average_step * deviation * step.greedy)


class WorstCase(NamedTuple):
    """After Heger: values start high and only fall, to the worst that has been seen to follow."""

    def update(self, step: Step) -> Update:
        return Update(-positive(-step.error))


class RLearning(NamedTuple):
    """After Schwartz: maximises the average reward, with no discount. Values are relative to that average."""

    average_step: float = 0.001

    def update(self, step: Step) -> Update:
        error = step.reward - step.average + step.best_next - step.value
        return Update(error, average_change=self.average_step * error * step.greedy)


RANGES = {"trace_decay": (0, 1), "kappa": (-0.9999, 0.9999), "penalty": (0, 1e6), "average_step": (0, 1)}


def check_rule(rule: Rule) -> None:
    """Refuse what is no rule, and parameters with which a rule cannot converge."""
    require(
        isinstance(rule, tuple) and hasattr(rule, "update"),
        f"The rule is {rule!r}. Give one from compoundrl.core.updates, with brackets, such as Sarsa().",
    )
    for name, (least, most) in RANGES.items():
        value = getattr(rule, name, None)
        require(
            value is None or least <= value <= most,
            f"{type(rule).__name__}'s {name} is {value}. Give a number from {least} to {most:g}.",
        )


def fraction_gradient(bet_fraction: Values, net_return: Values) -> Values:
    """The derivative of log(1 + f·R) by f, along which a bet fraction is learned online."""
    return net_return / (1 + bet_fraction * net_return)
