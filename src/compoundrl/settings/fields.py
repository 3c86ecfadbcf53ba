"""Settings given as keywords: sorted to the dataclass that they belong to, and held to its annotations."""

import difflib
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from compoundrl.core.errors import InputError, require


def sort_keywords(keywords: Mapping[str, Any], *kinds: type) -> list[dict[str, Any]]:
    """The `keywords` that are fields of each of the dataclasses `kinds`. Any other is refused."""
    *sorted_out, others = split_keywords(keywords, *kinds)
    for name in sorted(others):
        raise unknown_option(name, field_names(*kinds))
    return sorted_out


def split_keywords(keywords: Mapping[str, Any], *kinds: type) -> list[dict[str, Any]]:
    """The `keywords` that are fields of each of the dataclasses `kinds`, and last the others."""
    groups = [*(field_names(kind) for kind in kinds), [name for name in keywords if name not in field_names(*kinds)]]
    return [{name: keywords[name] for name in group if name in keywords} for group in groups]


def field_names(*kinds: type) -> list[str]:
    """The options that the dataclasses `kinds` declare."""
    return [field.name for kind in kinds for field in fields(kind)]


def unknown_option(name: str, known: Sequence[str]) -> InputError:
    """The refusal of an option that is none of `known`."""
    near = difflib.get_close_matches(name, known, 1)
    remedy = f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(known)}."
    return InputError(f"There is no option {name!r}. {remedy}")


def flag(name: str) -> str:
    """An option as the command line spells it."""
    return "--" + name.replace("_", "-")


def hold_to_annotations(settings: Any) -> None:
    """Give each field of a frozen dataclass its annotated type, or refuse it."""
    for name in field_names(type(settings)):
        object.__setattr__(settings, name, typed(name, getattr(settings, name), annotations(type(settings))[name]))


def typed(name: str, value: Any, kind: Any) -> Any:
    """The option `name` as a `kind`, from a value or from what a user types for one, such as "32,16"."""
    try:
        return _converted(value, kind)
    except TypeError as wanted:
        raise InputError(f"{flag(name)} is {value!r}. Give {wanted}.") from None


def is_plain(kind: Any) -> bool:
    """Whether a value of this type can be typed on a command line and saved as JSON."""
    origin, arguments = get_origin(kind), get_args(kind)
    return origin is Literal or (is_plain(arguments[0]) if origin in (Union, UnionType, tuple) else kind in _PLAIN)


def check(settings: Any, name: str, sound: bool, remedy: str) -> None:
    """Refuse the field `name`, and say what to give, unless it is `sound`."""
    require(sound, f"{flag(name)} is {getattr(settings, name)}. Give {remedy}.")


def check_ranges(settings: Any, **ranges: tuple[float, float]) -> None:
    """Refuse a field that is set and is not in its range, ends included."""
    for name, (least, most) in ranges.items():
        value = getattr(settings, name)
        kind = "a whole number" if isinstance(value, int) else "a number"
        check(settings, name, value is None or least <= value <= most, f"{kind} from {least} to {most}")


def check_positive(settings: Any, **limits: float) -> None:
    """Refuse a field that is set and is not above 0, or is above its limit."""
    for name, most in limits.items():
        value = getattr(settings, name)
        check(settings, name, value is None or 0 < value <= most, f"more than 0, up to {most}")


annotations: Callable[[Any], dict[str, Any]] = cache(get_type_hints)
_PLAIN = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    bool: (bool, "true or false"),
}


def _converted(value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        if value is None or (isinstance(value, str) and arguments[0] is not str and value.lower() == "none"):
            return None
        *others, last = (argument for argument in arguments if argument is not NoneType)
        for argument in others:
            with suppress(TypeError):
                return _converted(value, argument)
        return _converted(value, last)
    if origin is Literal:
        if value not in arguments:
            raise TypeError(f"one of {', '.join(map(str, arguments))}")
        return value
    if origin is tuple:
        if hasattr(value, "items") and all(isinstance(key, str) for key, _ in value.items()):
            value = [f"{key}={item}" for key, item in value.items()]  # a dict or a Series by name
        several = isinstance(value, Iterable) and not isinstance(value, str)
        items = () if value is None else value if several else [value]
        parts = (part.strip() for item in items for part in str(item).split(","))
        return tuple(_converted(part, arguments[0]) for part in parts if part)
    if origin is Mapping:
        if not isinstance(value, Mapping):
            raise TypeError("a mapping by symbol")
        return {str(key): _converted(item, arguments[1]) for key, item in value.items()}
    accepted, described = _PLAIN[kind]
    if isinstance(value, str):
        with suppress(ValueError, KeyError):
            return {"true": True, "false": False}[value.lower()] if kind is bool else kind(value)
    if not isinstance(value, accepted):
        raise TypeError(described)
    return kind(value)
