"""Options from a file: TOML, or the record of a saved study."""

import tomllib
from pathlib import Path
from typing import Any

from compoundrl.api.saving import SUMMARY, read_summary
from compoundrl.core.errors import InputError
from compoundrl.data.reading.options import ReadOptions
from compoundrl.settings.fields import sort_keywords
from compoundrl.settings.study import Settings
from compoundrl.storage.paths import path_of


def read_config(path: str | Path) -> dict[str, Any]:
    """The options in a TOML file, or those that a saved study ran with, as keywords."""
    path = path_of(path)
    if path.is_dir() or path.suffix == ".json":
        summary = read_summary(path / SUMMARY if path.is_dir() else path)
        found = summary["settings"] | summary["reading"]
    else:
        try:
            found = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read the options in {path}: {error}. Give lines such as fee_bps = 10.") from error
    found = {name.replace("-", "_"): value for name, value in found.items() if value is not None}
    _, reading = sort_keywords(found, Settings, ReadOptions)
    return found | ReadOptions(**reading).chosen()
