"""The paper's experiments, from Python."""

from importlib import import_module
from pathlib import Path

from compoundrl.core.errors import require
from compoundrl.experiments.reproduction import Reproduction
from compoundrl.report.folder import write_files
from compoundrl.report.reproduction import files

EXPERIMENTS = ("wheels", "bonds", "risk")
"""Each names a module of `experiments` that runs it, and one of `report` that shows it."""


def reproduce(name: str, *, seed: int = 0, out: str | Path | None = None) -> Reproduction:
    """Run an experiment. With `out`, write its page, its summary and its tables into that folder."""
    require(name in EXPERIMENTS, f"There is no experiment {name!r}. Choose from: {', '.join(EXPERIMENTS)}.")
    require(seed >= 0, f"--seed is {seed}. Give a whole number from 0 up.")
    result: Reproduction = import_module(f"compoundrl.experiments.{name}").run(seed)
    if out is not None:
        html = import_module(f"compoundrl.report.{name}").report(result)
        write_files(Path(out).expanduser(), files(result, html), f"reproduce {name}")
    return result
