"""Writing results into a folder without destroying anything that is not ours."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path

from compoundrl.core.errors import require

LEDGER = ".compoundrl-written.json"
"""Lists the hash of each file written, so that a later run can tell them from the user's, or from edits."""


def write_files(folder: Path, texts: Mapping[str, str], owner: str) -> None:
    """Write each text under its name. Nothing is written if that would replace what `owner` did not write."""
    require(folder.is_dir() or not folder.exists(), f"{folder} is a file. Give --out a folder.")
    ledger = _ledger(folder)
    ours = ledger.setdefault(owner, [])
    for path in (folder / name for name in texts):
        require(
            not path.is_symlink()
            and (not path.exists() or (path.is_file() and _hash(path.read_bytes()) in ours)),
            f"{path} exists, and is not as `{owner}` left it. Move it away, or give --out another folder.",
        )
    contents = {name: text.encode() for name, text in texts.items()}
    # Old and new hashes go on record before any file changes, so an interrupted run blocks no later one.
    ledger[owner] = sorted({*ours, *map(_hash, contents.values())})
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in {LEDGER: json.dumps(ledger).encode(), **contents}.items():
        partial = folder / f".{name}.partial"
        partial.write_bytes(content)
        partial.replace(folder / name)


def _ledger(folder: Path) -> dict[str, list[str]]:
    try:
        return {owner: list(hashes) for owner, hashes in json.loads((folder / LEDGER).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
