"""The options that commands share. Nothing here imports NumPy, so that help is quick."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from compoundrl.core.settings import Costs, Settings
from compoundrl.data.options import ReadOptions

Files = Annotated[list[Path], Parameter(name="FILE", help="Price files, or - for standard input.")]
Json = Annotated[bool, Parameter(name="--json", help="Print one JSON object and nothing else.")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group="Reading files")]
Trading = Annotated[Costs | None, Parameter(name="*", group="Costs")]
Studying = Annotated[Settings | None, Parameter(name="*", group="Study")]
Workers = Annotated[
    int | None, Parameter(help="Threads to fit on. The result is the same. Default: one a core.")
]
Cluster = Annotated[
    str | None, Parameter(help="A Dask scheduler to fit on, as tcp://HOST:8786. Default: this machine.")
]


def keywords(*groups: Any) -> dict[str, Any]:
    """Groups of options as the keywords of a library call."""
    return {name: value for group in groups if group for name, value in asdict(group).items()}
