"""Options that name a small table. The settings hold its text, so that a saved study needs the file no more."""

import gzip
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from compoundrl.core.errors import InputError, require
from compoundrl.settings.fields import flag

MOST_CHARACTERS = 10_000_000


def recorded(name: str, value: Any) -> Any:
    """The CSV text of the file, DataFrame or Series that the option `name` gives. A number or such text stays."""
    if hasattr(value, "to_csv"):
        is_numbered = value.index.name is None and value.index.dtype.kind == "i"
        return value.to_csv(index=not is_numbered, index_label=value.index.name or "")
    if not isinstance(value, str | os.PathLike) or "\n" in str(value) or value == "none":
        return value
    with suppress(ValueError):
        return float(str(value))
    try:
        path = Path(value).expanduser()
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
    except (OSError, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{flag(name)} is {value}, which cannot be read: {error}. Give a CSV file in UTF-8.") from None
    require(len(text) <= MOST_CHARACTERS, f"{path} is over the limit of 10 MB for {flag(name)}. Give fewer rows.")
    return text.rstrip() + "\n"
