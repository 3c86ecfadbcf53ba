"""A comparison's candidates, each written as an agent and its own settings: `ppo:network=lstm:seeds=2`."""

from dataclasses import fields, replace
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from compoundrl.core.errors import InputError, require
from compoundrl.core.settings import Costs, Settings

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
    name, kinds = option.replace("-", "_"), get_type_hints(Settings)
    own = [known.replace("_", "-") for known in kinds if known not in (*SHARED, "agent")]
    require(
        name not in SHARED, f"{option} must be the same for all. Give it once, as --{name.replace('_', '-')}."
    )
    require(name.replace("_", "-") in own, f"there is no setting {option!r}. Choose from: {', '.join(own)}.")
    require(has_value or kinds[name] is bool, f"{option} has no value. Write {option}=VALUE.")
    try:
        return name, _parsed(text if has_value else "true", kinds[name])
    except ValueError:
        raise InputError(f"{option} cannot be {text!r}. Give {_expected(kinds[name])}.") from None


def _parsed(text: str, kind: Any) -> Any:
    origin, members = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if text.lower() == "none" else _parsed(text, members[0])
    if origin is tuple:
        return tuple(_parsed(item, members[0]) for item in text.split("+") if item)
    if kind in (int, float, str):
        return kind(text)
    if origin is Literal and text in members:
        return text
    if kind is bool and text.lower() in ("true", "false"):
        return text.lower() == "true"
    raise ValueError(text)


def _expected(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return f"one of {', '.join(get_args(kind))}"
    if get_origin(kind) is tuple:
        return f"{_expected(get_args(kind)[0])}, or several joined by +"
    return {bool: "true or false", int: "a whole number", float: "a number"}.get(kind) or _expected(
        get_args(kind)[0]
    )
