"""The options that commands share. Nothing here imports NumPy, so that help is quick."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, Token

from compoundrl.core.settings import Costs, Settings
from compoundrl.data.options import ReadOptions


def comma_separated(_: Any, tokens: Sequence[Token]) -> tuple[str, ...]:
    """`--option a,b --option c` as (a, b, c)."""
    return tuple(part.strip() for token in tokens for part in token.value.split(",") if part.strip())


Files = Annotated[
    list[Path],
    Parameter(
        name="FILE", help="Price files, or - for standard input.", allow_leading_hyphen=False, negative=()
    ),
]
Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print one JSON object and nothing else.")]
Reading = Annotated[ReadOptions | None, Parameter(name="*", group="Reading files")]
Trading = Annotated[Costs | None, Parameter(name="*", group="Costs")]
Studying = Annotated[Settings | None, Parameter(name="*", group="Study")]
