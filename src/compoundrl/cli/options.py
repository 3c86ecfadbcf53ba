"""The options that commands share. Nothing here imports NumPy, so that help is quick."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from compoundrl.cli.help import STUDY
from compoundrl.core.settings import Costs, Settings
from compoundrl.data.options import ReadOptions

Files = Annotated[list[Path], Parameter(name="FILE", help="Price files, or - for standard input.")]
Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print one JSON object and nothing else.")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group=Group("Reading files", sort_key=2))]
Trading = Annotated[Costs | None, Parameter(name="*", group=Group("Costs", sort_key=1))]
Studying = Annotated[Settings | None, Parameter(name="*", group=Group(STUDY, sort_key=1))]
Workers = Annotated[
    int | None, Parameter(help="Threads to fit on. The result is the same. Default: one a core.")
]
Cluster = Annotated[
    str | None, Parameter(help="A Dask scheduler to fit on, as tcp://HOST:8786. Default: this machine.")
]


def keywords(*groups: Any) -> dict[str, Any]:
    """Groups of options as the keywords of a library call."""
    return {name: value for group in groups if group for name, value in asdict(group).items()}
