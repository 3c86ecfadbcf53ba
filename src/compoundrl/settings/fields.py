"""Settings given as keywords: sorted to the dataclass that they belong to, and held to its annotations."""

import difflib
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields
from functools import cache
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from compoundrl.core.errors import InputError, require


def sort_keywords(keywords: Mapping[str, Any], *kinds: type) -> list[dict[str, Any]]:
    """The `keywords` that are fields of each of the dataclasses `kinds`. Any other is refused."""
    names = [[field.name for field in fields(kind)] for kind in kinds]
    known = [name for group in names for name in group]
    for name in sorted(keywords.keys() - set(known)):
        near = difflib.get_close_matches(name, known, 1)
        remedy = f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(known)}."
        raise InputError(f"There is no option {name!r}. {remedy}")
    return [{name: keywords[name] for name in group if name in keywords} for group in names]


def hold_to_annotations(settings: Any) -> None:
    """Give each field of a frozen dataclass its annotated type, such as a tuple for "a,b", or refuse it."""
    for name, kind in _annotations(type(settings)).items():
        value = getattr(settings, name)
        try:
            object.__setattr__(settings, name, _converted(value, kind))
        except TypeError as wanted:
            raise InputError(f"--{name.replace('_', '-')} is {value!r}. Give {wanted}.") from None


def check(settings: Any, name: str, sound: bool, remedy: str) -> None:
    """Refuse the field `name`, and say what to give, unless it is `sound`."""
    require(sound, f"--{name.replace('_', '-')} is {getattr(settings, name)}. Give {remedy}.")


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


_annotations: Callable[[Any], dict[str, Any]] = cache(get_type_hints)
_PLAIN = {
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
    bool: (bool, "true or false"),
}


def _converted(value: Any, kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return None if value is None else _converted(value, arguments[0])
    if origin is Literal:
        if value not in arguments:
            raise TypeError(f"one of {', '.join(arguments)}")
        return value
    if origin is tuple:
        several = isinstance(value, Iterable) and not isinstance(value, str)
        items = () if value is None else value if several else [value]
        if arguments[0] is str:
            items = [part.strip() for item in items for part in str(item).split(",") if part.strip()]
        return tuple(_converted(item, arguments[0]) for item in items)
    if origin is Mapping:
        if not isinstance(value, Mapping):
            raise TypeError("a mapping by symbol")
        return {str(key): _converted(item, arguments[1]) for key, item in value.items()}
    accepted, described = _PLAIN[kind]
    if not isinstance(value, accepted):
        raise TypeError(described)
    return kind(value)
