"""A study's folder: JSON, safetensors, CSV and HTML, and nothing that runs when it is loaded."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError

from compoundrl.core.errors import InputError, require
from compoundrl.evaluation.familiarity import Training
from compoundrl.evaluation.policy import Policy
from compoundrl.evaluation.policy_file import policy_bytes, read_policy
from compoundrl.storage.folder import check_writable, sha256, steady, write_files
from compoundrl.storage.record import to_json

FORMAT_VERSION = 2
SUMMARY, DESCRIPTION, POLICY = "summary.json", "policy.json", "policy.safetensors"
POSITIONS, TRADES, REPORT = "positions.csv", "trades.csv", "report.html"
OWNER = "study"


@dataclass(frozen=True)
class Saved:
    """All that a study's folder holds."""

    summary: dict[str, Any]
    training: Training
    policy: Policy
    content: Callable[[str], bytes]
    """Gives the positions, the trades or the report by its file's name, when it is needed."""

    def write(self, folder: Path) -> None:
        """Replace the study in `folder`, whole or not at all."""
        files = {name: self.content(name) for name in (POSITIONS, TRADES, REPORT)} | {POLICY: policy_bytes(self.policy)}
        description = {
            "training": asdict(self.training),
            "sha256": {name: sha256(file) for name, file in files.items()},
        }
        write_files(folder, {**files, DESCRIPTION: to_json(description), SUMMARY: to_json(self.summary)}, OWNER)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The study in `folder`. A damaged report or table is refused only when it is asked for."""
        try:
            with steady(folder):
                summary = read_summary(folder / SUMMARY)
                description = json.loads((folder / DESCRIPTION).read_bytes())
                files = {
                    name: path.read_bytes()
                    for name in (POLICY, POSITIONS, TRADES, REPORT)
                    if (path := folder / name).is_file()
                }
                hashes = dict(description["sha256"])

                def content(name: str) -> bytes:
                    require(name in files and sha256(files[name]) == hashes.get(name), _damaged(folder / name))
                    return files[name]

                content(POLICY)
                return cls(summary, Training(**description["training"]), read_policy(folder / POLICY), content)
        except InputError:
            raise
        except (FileNotFoundError, ValueError, KeyError, TypeError, SafetensorError) as error:
            raise InputError(_damaged(folder / DESCRIPTION)) from error


def read_summary(path: Path) -> dict[str, Any]:
    """A study's summary, if this release can read its format."""
    require(
        path.is_file(),
        f"{path.parent} is not a saved study: it has no {path.name}. Give the folder that `study` wrote.",
    )
    try:
        summary = json.loads(path.read_bytes())
        found = summary["format_version"]
        is_readable = found <= FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(_damaged(path)) from error
    require(
        is_readable,
        f"{path.parent} has format {found}, and this release reads up to {FORMAT_VERSION}. Upgrade compoundrl.",
    )
    require(
        summary.keys() >= {"settings", "reading", "verdict", "sentence", "p_value", "optimistic"}
        and all(isinstance(summary[key], dict) for key in ("settings", "reading"))
        and summary["verdict"] in ("edge", "fragile", "no-edge"),
        _damaged(path),
    )
    return summary


def check_folder(folder: Path) -> None:
    """Refuse, before a study runs, a folder that it could not be saved in."""
    check_writable(folder, (SUMMARY, DESCRIPTION, POLICY, POSITIONS, TRADES, REPORT), OWNER)


def _damaged(path: Path) -> str:
    return (
        f"{path} is missing, cut short or changed. Restore it from a copy, or run the study again into another folder."
    )
