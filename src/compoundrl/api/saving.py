"""A study's folder: JSON, safetensors, CSV and HTML, and nothing that runs when it is loaded."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from compoundrl.core.errors import InputError, require
from compoundrl.formats.studies import current_policy
from compoundrl.live.training import Training
from compoundrl.storage.encoding import to_json
from compoundrl.storage.folder import Content, check_writable, sha256, steady, write_files, written_hashes
from compoundrl.studies.policy import Policy, policy_bytes, read_policy

FORMAT_VERSION = 3
SUMMARY, DESCRIPTION, POLICY = "summary.json", "policy.json", "policy.safetensors"
POSITIONS, TRADES, REPORT, PRICES = "positions.csv", "trades.csv", "report.html", "prices.safetensors"
TABLES = (POSITIONS, TRADES, REPORT, PRICES)
OWNER = "study"


@dataclass(frozen=True)
class Saved:
    """All that a study's folder holds."""

    summary: dict[str, Any]
    training: Training
    policy: Policy
    file: Callable[[str], Content]
    """Gives one of the `TABLES` by its file's name, when it is needed."""

    @property
    def has_prices(self) -> bool:
        """Format 1 kept none."""
        return self.summary["format_version"] > 1

    @property
    def traded(self) -> Policy:
        """`policy` as this release trades it."""
        return current_policy(self.summary, self.policy)

    def content(self, name: str) -> bytes:
        """Of one of the `TABLES`."""
        return b"".join(self.file(name).pieces)

    def write(self, folder: Path) -> None:
        """Replace the study in `folder`, whole or not at all."""
        files = {name: self.file(name) for name in TABLES if self.has_prices or name != PRICES}
        files[POLICY], training = Content.of(policy_bytes(self.policy)), asdict(self.training)
        hashes = {name: file.hash for name, file in files.items()}
        hashes |= {SUMMARY: _json_hash(self.summary), "training": _json_hash(training)}
        description = to_json({"training": training, "sha256": hashes})
        write_files(folder, {**files, DESCRIPTION: description, SUMMARY: to_json(self.summary)}, OWNER)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The study in `folder`. A damaged report or table is refused only when it is asked for."""
        with steady(folder):
            summary = read_summary(folder / SUMMARY)
            files = {
                name: (folder / name).read_bytes()
                for name in (DESCRIPTION, POLICY, *TABLES)
                if (folder / name).is_file()
            }
            written = written_hashes(folder, OWNER)
        try:
            description = json.loads(files[DESCRIPTION])
            hashes, training = dict(description["sha256"]), Training(**description["training"])
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(_damaged(folder / DESCRIPTION)) from error

        def content(name: str) -> bytes:
            require(name in files and sha256(files[name]) == hashes.get(name), _damaged(folder / name))
            return files[name]

        saved = cls(summary, training, read_policy(content(POLICY)), lambda name: Content.of(content(name)))
        if saved.has_prices or SUMMARY in hashes:
            records = {SUMMARY: summary, DESCRIPTION: description["training"]}
            expected = {SUMMARY: hashes.get(SUMMARY), DESCRIPTION: hashes.get("training")}
        else:  # format 1 has no hash of these, but the folder's own list of what was written may
            records, expected = {SUMMARY: summary, DESCRIPTION: description}, dict(written)
        for name, record in records.items():
            require(name not in expected or expected[name] == _json_hash(record), _damaged(folder / name))
        require(saved._agrees(), _damaged(folder / SUMMARY))
        return saved

    def _agrees(self) -> bool:
        """Whether the summary speaks of this policy and of these prices, which catches another study's."""
        policy, data = (self.summary.get(key, {}) for key in ("policy", "data"))
        fit, span = self.policy.fit, ("rows", "first_time", "last_time", "symbols")
        ours = {"model": fit.model, "scale": self.policy.scale, "constant": self.policy.constant}
        ours |= {"details": fit.details} | {key: getattr(self.training, key) for key in span}
        return all((policy | data).get(key) == value for key, value in ours.items())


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
    check_writable(folder, (SUMMARY, DESCRIPTION, POLICY, *TABLES), OWNER)


def _json_hash(record: Any) -> str:
    """Of the record as it is written, so that it holds after a change of spacing or of line ends."""
    return sha256(to_json(record).encode())


def _damaged(path: Path) -> str:
    return (
        f"{path} is missing, cut short or changed. Restore it from a copy, or run the study again into another folder."
    )
