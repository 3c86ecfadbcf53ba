"""What a study runs: an agent with its own options, on the study's terms. Written as `ppo:network=lstm:seeds=2`."""

import pkgutil
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass, replace
from typing import Any, Self

import pandas as pd

from compoundrl.agents import AGENTS
from compoundrl.agents.agent import Agent
from compoundrl.core.errors import InputError, require
from compoundrl.data.features import WARM_UP
from compoundrl.data.folds import walk_forward
from compoundrl.data.reading.options import ReadOptions
from compoundrl.evaluation.own_agent import OwnAgent
from compoundrl.settings.fields import annotations, field_names, flag, is_plain, split_keywords, typed, unknown_option
from compoundrl.settings.study import Settings

CLASH = "agent_"
"""Stands before an agent's option where a study has one of the same name, such as a rule's `short` window."""


@dataclass(frozen=True)
class Strategy:
    """Everything that decides a study's result, apart from the prices."""

    settings: Settings
    given: Any
    """The agent, built in or the user's, with its options set."""

    @classmethod
    def of(cls, options: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> Self:
        """From keywords, of which `agent` is a name with any options after it, or the user's own object.

        An option that does not apply to the agent is refused. `defaults` lie beneath, and count where they apply.
        """
        agent = {**defaults, **options}.get("agent", Settings.agent)
        name, spelled = parsed(agent) if isinstance(agent, str) else (f"user:{OwnAgent(agent).name}", {})
        agent = agent_named(name) if isinstance(agent, str) else agent
        own, ignored = own_options(agent), getattr(agent, "ignores", ())
        applying = {key for key in field_names(Settings) if key not in ignored} | own.keys()
        chosen = {key: value for key, value in defaults.items() if key in applying} | dict(options)
        chosen |= {CLASH + key if CLASH + key in own else key: value for key, value in spelled.items()}
        terms, rest = split_keywords(chosen | {"agent": name}, Settings)
        settings = Settings(**terms)
        for key in [*rest, *(key for key in ignored if getattr(settings, key) != getattr(Settings, key))]:
            if key not in own:
                raise _not_applying(key, name, list(own))
        changes = {own[key]: typed(key, value, annotations(type(agent))[own[key]]) for key, value in rest.items()}
        return cls(settings, replace(agent, **changes) if changes else agent)

    @property
    def is_built_in(self) -> bool:
        """Whether the agent is one of this package's, whose code its name and our version settle."""
        return self.settings.agent in AGENTS

    @property
    def learns(self) -> bool:
        """Whether anything is fitted on the past. A drawdown limit is, whatever the agent."""
        return getattr(self.given, "learns", True) or self.settings.drawdown_limit is not None

    def folds(self, time: pd.Index) -> list[range]:
        """The bars that it is judged on."""
        whole = self.settings.whole_file
        require(
            not (whole and self.learns),
            f"--whole-file leaves no past to fit {self.settings.agent} or a drawdown limit on. Leave it out.",
        )
        return walk_forward(time, self.settings.folds, None if self.learns or whole is False else WARM_UP)

    @property
    def agent(self) -> Agent:
        """The agent as a study calls it."""
        return self.given if self.is_built_in else OwnAgent(self.given)

    @property
    def options(self) -> dict[str, Any]:
        """Every option of the study and of its agent, as keywords."""
        return asdict(self.settings) | {key: getattr(self.given, name) for key, name in own_options(self.given).items()}


def agent_named(name: str) -> Any:
    """The built-in agent called `name`, with its default options."""
    require(name in AGENTS, f"There is no agent called {name!r}. Choose from: {', '.join(AGENTS)}.")
    return pkgutil.resolve_name(f"compoundrl.agents.{AGENTS[name]}")()


def own_options(agent: Any) -> dict[str, str]:
    """The names of the agent's fields that are options, by their keywords."""
    names = [field.name for field in fields(agent) if field.init] if is_dataclass(agent) else []
    plain = [name for name in names if is_plain(annotations(type(agent))[name])]
    return {CLASH * (name in field_names(Settings, ReadOptions)) + name: name for name in plain}


def parsed(spec: str) -> tuple[str, dict[str, str]]:
    """An agent's name, and the options that follow it as text. A bare option is a switch, and `+` joins a list."""
    if spec.startswith("user:"):
        raise InputError(f"The code of the agent {spec} is not saved. In Python, pass it: load(folder, agent=...).")
    name, *parts = (part.strip() for part in spec.split(":"))
    options = {}
    for part in parts:
        option, has_value, text = (word.strip() for word in part.partition("="))
        require(option != "agent", "The agent's name comes first, as in ppo:seeds=2.")
        options[option.removeprefix("--").replace("-", "_")] = re.sub(r"(?<!\de)\+", ",", text) if has_value else "true"
    return name, options


def _not_applying(option: str, agent: str, own: list[str]) -> InputError:
    known = [*own, *field_names(Settings, ReadOptions)]
    if option not in known and not any(option in own_options(agent_named(name)) for name in AGENTS):
        return unknown_option(option, known)
    offer = f"Its own options are {', '.join(map(flag, own))}." if own else "It has no options of its own."
    return InputError(f"{flag(option)} does not apply to the agent {agent}. Leave it out. {offer}")
