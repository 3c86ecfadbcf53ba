"""Paths as users type them."""

import os
from pathlib import Path


def path_of(given: str | Path) -> Path:
    """`given` with ~ as the home folder. Unlike pathlib, it leaves an unknown ~name, or ~$prices.xlsx, alone."""
    return Path(os.path.expanduser(given))  # noqa: PTH111
