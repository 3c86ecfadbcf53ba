"""A user's code: loaded when a command names it, known again by a hash, and held to the rules of an agent."""

import hashlib
import inspect
import re
import runpy
import sys
import sysconfig
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from inspect import signature
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from compoundrl.books.history import History, Observations
from compoundrl.books.rates import default_costs
from compoundrl.core.errors import InputError, require
from compoundrl.data.prices import spoken
from compoundrl.settings.study import Settings
from compoundrl.strategies.agent import Breakdown, Fit, State
from compoundrl.strategies.function import failure
from compoundrl.studies.policy import Policy, policy_bytes

NAMED_CODE = re.compile(r"((?:[A-Za-z]:)?[^:]*\.py)(?::([^:=]*))?(?=:|$)")
"""FILE.py:NAME at the start of an agent's spec."""
LIBRARIES = (*(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")), str(Path(__file__).parents[1]))
TOLERANCE = 1e-3
"""By how much of equity two decisions may differ. Sums in float32 differ by less with the length of a batch."""


@dataclass(frozen=True)
class Code:
    """What a study records of a user's code. Nothing is ever loaded from it."""

    sha256: str
    source: str | None
    """FILE.py:NAME, if that is how it was given. A pool's members are joined by commas."""
    members: dict[str, dict[str, Any]] | None = None
    """Of a pool: the options of each member that is the user's, by its name."""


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
        return [Path(file).read_bytes()] if Path(file).is_file() else []  # PyTorch makes up some modules' files
    return []


def _file_of(kind: type) -> str:
    """Empty for a class from a notebook, or from a file that was run and not imported."""
    return LIBRARIES[0] if kind.__module__ == "builtins" else getattr(sys.modules.get(kind.__module__), "__file__", "")


def _names(code: CodeType) -> list[str]:
    return [*code.co_names, *(name for one in code.co_consts if isinstance(one, CodeType) for name in _names(one))]


def _is_the_users(file: str) -> bool:
    """Libraries may be installed elsewhere too, as with `pip install --user`."""
    return not (file.startswith((*LIBRARIES, "<frozen")) or {"site-packages", "dist-packages"} & {*Path(file).parts})


class LookAheadError(InputError):
    """A fault of the agent, whichever prices showed it."""


@dataclass(frozen=True)
class OwnAgent:
    """An agent that stops the study if it looks ahead, or learns what cannot be saved."""

    agent: Any

    def __post_init__(self) -> None:
        require(
            hasattr(self.agent, "fit") and hasattr(self.agent, "decide"),
            f"{self.name} is no agent. An agent is a name, a function of prices, or an object with fit and decide.",
        )
        require(
            not isinstance(self.agent, type),
            f"The agent {self.name} is a class. Give an instance: {self.name}().",
        )

    @property
    def name(self) -> str:
        """The agent's module's, or its class's."""
        return getattr(self.agent, "__name__", type(self.agent).__name__)

    @property
    def learns(self) -> bool:
        """As the agent says."""
        return getattr(self.agent, "learns", True)

    # The optional parts are properties, which `hasattr` finds only where the agent has them.
    @property
    def keeps_schedule(self) -> bool:
        """As the agent says."""
        return self.agent.keeps_schedule

    @property
    def first_bar(self) -> Callable[..., int]:
        """The agent's own."""
        return self.agent.first_bar

    @property
    def refit(self) -> Callable[[Fit, History, Settings], Fit]:
        """The agent's own, checked as `fit` is."""
        refit = self.agent.refit
        return lambda earlier, past, settings: self._savable(refit(earlier, past, _with_numbers(settings)), "refit")

    @property
    def explain(self) -> Callable[[Fit, Observations, Settings, State], Breakdown]:
        """The agent's own, checked."""
        explain = self.agent.explain
        return lambda fit, seen, settings, state: self._whole(explain(fit, seen, _with_numbers(settings), state), seen)

    def fit(self, past: History, settings: Settings, seed: int) -> Fit:
        """The agent's fit, once it is known that a study could be saved with it."""
        return self._savable(self.agent.fit(past, _with_numbers(settings), seed), "fit")

    def decide(
        self, fit: Fit, seen: Observations, start: int, holding: NDArray, settings: Settings, state: State
    ) -> NDArray:
        """The agent's positions. It sees a whole fold, so some are decided again without the later bars."""
        before, settings = deepcopy(state), _with_numbers(settings)
        takes_state = "state" in signature(self.agent.decide).parameters

        def decided(seen: Observations, state: State) -> NDArray:
            carried = {"state": state} if takes_state else {}
            return np.array(self.agent.decide(fit, seen, start, holding.copy(), settings, **carried), float)

        positions, bars = decided(seen, state), len(seen) - start
        if positions.shape != (bars, seen.assets):
            return positions  # the portfolio stage refuses these, and says why
        for kept in () if getattr(self.agent, "is_causal", False) else self._cuts(positions, bars / len(seen)):
            early = decided(seen.cut(slice(start + kept)), deepcopy(before))
            require(early.shape == (kept, seen.assets), f"{self.name} does not give one row for each bar that it sees.")
            differs = ~np.isclose(early, positions[:kept], rtol=0, atol=TOLERANCE, equal_nan=True)
            if differs.any():
                row, asset = np.argwhere(differs)[0]
                before_cut, after_cut = (_order(table[row, asset]) for table in (positions, early))
                raise LookAheadError(
                    f"{self.name} looks ahead: its position in {seen.prices.symbols[asset]} at "
                    f"{spoken(seen.time[start + row])} is {before_cut}, but {after_cut} once the bars after "
                    f"{spoken(seen.time[start + kept - 1])} are removed. Use only each bar's own past: no shift(-1), "
                    "centred window, backward fill or statistic of the whole file, and no unseeded chance."
                )
        return positions

    def _cuts(self, positions: NDArray, share: float) -> list[int]:
        """How many bars each shortened copy keeps. A peek shows best where the position changes.

        A rule alone decides all folds in one call. As a member it has many calls, each on a small `share` of its bars.
        """
        learns, bars = self.learns, len(positions)
        changes = np.flatnonzero((abs(np.diff(np.nan_to_num(positions, nan=1e9), axis=0)) > TOLERANCE).any(axis=1))
        count = 2 if learns else min(7, 1 + int(14 * share))
        chosen = changes[np.linspace(0, len(changes) - 1, count).astype(int)] if len(changes) else changes
        cuts = {bars // 4, bars // 2, *((1, 2) if learns else ()), *(chosen + 1).tolist(), *(chosen + 2).tolist()}
        return sorted(cut for cut in cuts if 0 < cut < bars)

    def _savable(self, fit: Any, method: str) -> Fit:
        called = f"{self.name}.{method}"
        require(isinstance(fit, Fit), f"{called} returned {type(fit).__name__}. Return compoundrl.Fit(model, tensors).")
        require(
            fit.lasts is None or (isinstance(fit.lasts, int | np.integer) and fit.lasts > 0),
            f"{called} returned a fit that lasts {fit.lasts!r}. Give a whole number of bars from 1, or None.",
        )
        try:
            policy_bytes(Policy(fit, 1.0, []))
        except Exception as error:
            raise InputError(
                f"What {called} returned cannot be saved ({error}). "
                "Put arrays of numbers in tensors, and JSON in details."
            ) from error
        return fit

    def _whole(self, found: Any, seen: Observations) -> Breakdown:
        called = f"{self.name}.explain"
        require(isinstance(found, Breakdown), f"{called} returned {type(found).__name__}. Return compoundrl.Breakdown.")
        members, bars = len(found.members), np.asarray(found.bars, np.intp).ravel()
        require(
            len(bars) and 0 <= bars.min() <= bars.max() < len(seen),
            f"{called} gave no bars, or some that it has not seen. Give numbers from 0 to {len(seen) - 1}.",
        )
        shapes = {"stakes": (len(bars), members), "positions": (members, seen.assets), "growth": (members,)}
        tables = {name: np.asarray(getattr(found, name), float) for name in shapes}
        for name, shape in shapes.items():
            require(tables[name].shape == shape, f"{called} gave {name} of shape {tables[name].shape}, not {shape}.")
        return Breakdown(found.members, bars, tables["stakes"], tables["positions"], tables["growth"])


def _with_numbers(settings: Settings) -> Settings:
    """With the default fee and rates in place of None."""
    return replace(settings, **default_costs(settings))


def _order(position: float) -> str:
    return "no order" if np.isnan(position) else f"{position:.4g}"
