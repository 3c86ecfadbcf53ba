"""The paper's experiments, from Python."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from numbers import Integral
from pathlib import Path

from compoundrl.core.errors import require
from compoundrl.core.paths import path_of
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.report.folder import check_writable, write_files
from compoundrl.report.reproduction import REPORT, SUMMARY, files

EXPERIMENTS = ("wheels", "bonds", "risk")
"""Each names a module of `experiments` that runs it, and one of `report` that shows it."""


def reproduce(name: str, *, seed: int = 0, out: str | Path | None = None) -> Reproduction:
    """Run an experiment. With `out`, write its page, its summary and its tables into that folder."""
    require(name in EXPERIMENTS, f"There is no experiment {name!r}. Choose from: {', '.join(EXPERIMENTS)}.")
    require(isinstance(seed, Integral) and seed >= 0, f"--seed is {seed}. Give a whole number from 0 up.")
    return reproduced(name, partial(import_module(f"compoundrl.experiments.{name}").run, seed), out)


def reproduced(name: str, run: Callable[[], Reproduction], out: str | Path | None) -> Reproduction:
    """The result of `run`, written to `out` if that is given. An unusable folder is refused before the work."""
    if out is None:
        return run()
    folder, owner = path_of(out), f"reproduce {name}"
    check_writable(folder, (REPORT, SUMMARY), owner)
    result = run()
    write_files(folder, files(result, import_module(f"compoundrl.report.{name}").report(result)), owner)
    return result
