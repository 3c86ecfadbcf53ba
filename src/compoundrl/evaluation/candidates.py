"""The strategies that a comparison tries."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from compoundrl.agents import AGENTS
from compoundrl.core.errors import InputError, require
from compoundrl.evaluation.strategy import Strategy, own_options, parsed
from compoundrl.settings.costs import Costs
from compoundrl.settings.fields import field_names, flag, split_keywords
from compoundrl.settings.study import Settings

Candidates: TypeAlias = str | Sequence[str] | Mapping[str, Any]
SHARED = ("folds", *field_names(Costs))
"""What candidates must have in common to be ranked."""


def candidates(agents: Candidates, shared: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Strategy]:
    """Each candidate by its name. A `shared` option goes to those that it applies to, and must apply to one."""
    terms, others = split_keywords(shared, Settings)
    Settings(**terms)  # so that a bad value is not blamed on the first candidate
    found = {name: _candidate(name, agent, {**defaults, **shared}) for name, agent in _by_name(agents).items()}
    for option, value in others.items():
        if not any(option in own_options(strategy.given) for strategy in found.values()):
            Strategy.of({"agent": next(iter(_by_name(agents).values())), option: value})
    return found


def _candidate(name: str, agent: Any, shared: Mapping[str, Any]) -> Strategy:
    try:
        strategy = Strategy.of({"agent": agent}, shared)
        for option in parsed(agent)[1].keys() - own_options(strategy.given).values() if isinstance(agent, str) else ():
            require(option not in SHARED, f"{option} must be the same for all. Give it once, as {flag(option)}.")
    except InputError as error:
        raise InputError(f"In --agents {name}: {error}") from None
    return strategy


def _by_name(agents: Candidates) -> Mapping[str, Any]:
    agents = _specs(agents) if isinstance(agents, str) else agents
    require(len(agents), "--agents is empty. Name the candidates, as in --agents exact,eg.")
    if isinstance(agents, Mapping):
        return agents
    for place, spec in enumerate(agents):
        require(isinstance(spec, str), 'An agent of your own needs a name. Give agents={"mine": agent, ...}.')
        require(spec not in agents[:place], f"--agents names {spec} twice. Give each candidate once.")
    return {spec: spec for spec in agents}


def _specs(text: str) -> list[str]:
    """A comma parts two candidates where an agent's name follows it, and otherwise goes on with a list."""
    specs: list[str] = []
    for piece in filter(None, map(str.strip, text.split(","))):
        if specs and "=" in specs[-1].rpartition(":")[2] and piece.partition(":")[0] not in AGENTS:
            specs[-1] += f",{piece}"
        else:
            specs.append(piece)
    return specs
