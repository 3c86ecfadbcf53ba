"""A comparison's candidates, each written as an agent and its own settings: `ppo:network=lstm:seeds=2`."""

from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from compoundrl.core.errors import InputError, require
from compoundrl.settings.costs import Costs
from compoundrl.settings.fields import sort_keywords
from compoundrl.settings.study import Settings

SHARED = ("folds", *(field.name for field in fields(Costs)))
"""What candidates must have in common to be ranked."""


def variant(spec: str, shared: Settings) -> Settings:
    """The `shared` settings, changed as `spec` says. A list's items are joined by `+`."""
    agent, *parts = (part.strip() for part in spec.split(":"))
    try:
        return replace(shared, agent=agent, **dict(map(_setting, parts)))
    except InputError as error:
        raise InputError(f"In --agents {spec}: {error}") from None


def _setting(part: str) -> tuple[str, Any]:
    option, has_value, text = (word.strip() for word in part.partition("="))
    name = option.removeprefix("--").replace("-", "_")
    sort_keywords({name: text}, Settings)
    require(name != "agent", "the agent's name comes first, as in ppo:seeds=2.")
    require(name not in SHARED, f"{option} must be the same for all. Give it once, as --{name.replace('_', '-')}.")
    default = getattr(Settings, name)
    require(has_value or isinstance(default, bool), f"{option} has no value. Write {option}=VALUE.")
    if isinstance(default, tuple):
        # A column's name stays text even where it looks like a number.
        return name, [item if name == "features" else _value(item) for item in text.split("+") if item]
    return name, _value(text) if has_value else True


def _value(text: str) -> Any:
    """What `text` looks like. The settings refuse it if that is not what they take."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False, "none": None}.get(text.lower(), text)
