"""Loading a user's code when a command names it, and telling later whether it has changed."""

import hashlib
import inspect
import re
import runpy
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from compoundrl.agents.rules.function import failure
from compoundrl.core.errors import require

NAMED_CODE = re.compile(r"((?:[A-Za-z]:)?[^:]*\.py)(?::([^:=]*))?(?=:|$)")
"""FILE.py:NAME at the start of an agent's spec."""
LIBRARIES = (*(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))


@dataclass(frozen=True)
class Code:
    """What a study records of a user's code. Nothing is ever loaded from it."""

    sha256: str
    source: str | None
    """FILE.py:NAME, if that is how it was given."""


def load_agent(file: str, name: str | None) -> Any:
    """The function or the object called `name` in `file`, which is run. Of a class, an instance."""
    path = Path(file).expanduser()
    require(path.is_file(), f"There is no file {file}. Give the rule as FILE.py:NAME.")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # so that it can import its neighbours, in other processes too
    try:
        names = runpy.run_path(str(path), run_name="compoundrl_rule")
        found = names.get(name or "")
        found = found() if isinstance(found, type) else found
    except (Exception, SystemExit) as error:
        raise failure(f"Cannot load {file}", error) from error
    own = [key for key, one in names.items() if getattr(one, "__module__", "") == "compoundrl_rule" and key[0] != "_"]
    require(found is not None, f"Give {file}:NAME, where NAME is one that it defines: {', '.join(own) or 'none'}.")
    return found


def fingerprint(agent: Any) -> str:
    """A hash of the agent's code, with the user's functions and constants that it names. Comments do not count."""
    return hashlib.sha256(
        "\0".join(_parts(agent if inspect.ismodule(agent) else _code_of(agent), set())).encode()
    ).hexdigest()


def _code_of(agent: Any) -> Any:
    if isinstance(agent, FunctionType | partial) or inspect.ismethod(agent):
        return agent
    return [type(agent), *(getattr(agent, name, None) for name in ("fit", "decide", "__wrapped__"))]


def _parts(value: Any, seen: set[int]) -> Iterator[str]:
    value = value.__func__ if inspect.ismethod(value) or isinstance(value, staticmethod | classmethod) else value
    if isinstance(value, bool | int | float | str | bytes | None):
        yield repr(value)
    elif isinstance(value, set | frozenset):
        yield from sorted(part for item in value for part in _parts(item, seen))
    else:
        for inner in _within(value, seen):
            yield from _parts(inner, seen)


def _within(value: Any, seen: set[int]) -> list[Any]:
    if isinstance(value, tuple):
        return list(value)
    if id(value) in seen:
        return []
    if isinstance(value, list | dict | FunctionType | type):
        seen.add(id(value))
    if isinstance(value, list | Mapping):
        return list(value.items() if isinstance(value, Mapping) else value)
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        if not _is_the_users(value.__code__.co_filename):
            return [getattr(value, "__wrapped__", None)]
        named = [value.__globals__.get(name) for name in _names(value.__code__)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *named]
    if isinstance(value, type) and _is_the_users(_file_of(value)):
        return [item for name, item in vars(value).items() if name[:2] != "__" or callable(item)] + [value.__bases__]
    if isinstance(value, ModuleType) and _is_the_users(file := getattr(value, "__file__", None) or LIBRARIES[0]):
        return [Path(file).read_bytes()]
    return []


def _file_of(kind: type) -> str:
    """Empty for a class from a notebook, or from a file that was run and not imported."""
    return LIBRARIES[0] if kind.__module__ == "builtins" else getattr(sys.modules.get(kind.__module__), "__file__", "")


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for one in code.co_consts if isinstance(one, CodeType) for name in _names(one))]


def _is_the_users(file: str) -> bool:
    return not file.startswith((*LIBRARIES, "<frozen"))
