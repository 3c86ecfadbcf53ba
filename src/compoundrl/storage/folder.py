"""Writing results into a folder: all of them or none, and never over anything that is not ours.

New files are first written into a hidden folder. Renaming that folder is the moment at which they count as
written; they are then moved into place, and whoever comes next finishes a move that was cut short.
The cache is a private folder for what can be made again, so its files are only sealed with a hash.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import platformdirs

from compoundrl.core.errors import InputError, require

MANIFEST = ".compoundrl-written.json"
"""Lists the hash of each file written, so that a later run can tell them from the user's, or from edits."""
LOCK, WRITING, WRITTEN = ".compoundrl-lock", ".compoundrl-writing", ".compoundrl-written"
SEAL_BYTES = hashlib.sha256().digest_size


@dataclass(frozen=True)
class Content:
    """What a file is to hold. It is hashed once, and its pieces are never joined."""

    pieces: Sequence[Any]
    """Buffers."""

    @classmethod
    def of(cls, given: "str | bytes | Content") -> "Content":
        """`given` as one piece, unless it is in pieces already."""
        return given if isinstance(given, Content) else cls([given.encode() if isinstance(given, str) else given])

    @cached_property
    def hash(self) -> str:
        """See `sha256`."""
        return sha256(*self.pieces)


def write_files(folder: Path, contents: Mapping[str, str | bytes | Content], owner: str) -> None:
    """Write each content under its name. Nothing is, if that would replace what `owner` did not write."""
    check_writable(folder, contents, owner)
    files = {name: Content.of(given) for name, given in contents.items()}
    folder.mkdir(parents=True, exist_ok=True)
    with steady(folder, writing=True):
        manifest = _manifest(folder)
        manifest[owner] = manifest.get(owner, {}) | {name: content.hash for name, content in files.items()}
        shutil.rmtree(folder / WRITING, ignore_errors=True)
        try:
            (folder / WRITING).mkdir()
            for name, content in {**files, MANIFEST: Content.of(json.dumps(manifest))}.items():
                with (folder / WRITING / name).open("wb") as file:
                    file.writelines(content.pieces)
                    file.flush()
                    os.fsync(file.fileno())
            (folder / WRITING).rename(folder / WRITTEN)
        except OSError as error:
            raise InputError(
                f"Cannot write to {folder}: {error.strerror}. What it held is unchanged. "
                "Make room, or use another folder."
            ) from error
        finally:
            shutil.rmtree(folder / WRITING, ignore_errors=True)
        _move_into_place(folder)


@contextmanager
def withdrawn(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Take away files that are about to go out of date, so that no kill leaves them. An error puts them back."""
    aside = {path: path.with_name(f".{path.name}.old") for name in names if (path := folder / name).exists()}
    for path, hidden in aside.items():
        path.replace(hidden)
    try:
        yield
    except Exception:
        for path, hidden in aside.items():
            hidden.replace(path)
        raise
    for hidden in aside.values():
        hidden.unlink()


def replace_file(path: Path, content: bytes) -> None:
    """Write one file, whole or not at all."""
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced, only written to
        path.write_bytes(content)
        return
    target = path.resolve()  # or a link would be replaced, and whoever reads its file would read stale positions
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        partial.write_bytes(content)
        partial.replace(target)
    except OSError as error:
        with suppress(OSError):
            partial.unlink()
        raise InputError(f"Cannot write {path}: {error.strerror}. Give another place.") from error


def check_writable(folder: Path, names: Iterable[str], owner: str) -> None:
    """Refuse a folder that `write_files` would refuse, before the work is done."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    require(nearest.is_dir(), f"{nearest} is a file. Give --out a folder.")
    require(os.access(nearest, os.W_OK | os.X_OK), f"{nearest} cannot be written to. Give --out another folder.")
    with steady(folder):
        ours = written_hashes(folder, owner)
        for path in (folder / name for name in names):
            require(
                not path.is_symlink()
                and (not path.exists() or (path.is_file() and _hash_of(path) == ours.get(path.name))),
                f"{path} exists, and is not as `{owner}` left it. Move it away, or use another folder.",
            )


@contextmanager
def steady(folder: Path, *, writing: bool = False) -> Iterator[None]:
    """While this lasts, the files in `folder` all come from one writing, and nobody else changes them."""
    from filelock import FileLock

    in_use = any((folder / name).exists() for name in (MANIFEST, WRITING, WRITTEN))
    with FileLock(folder / LOCK) if writing or (in_use and os.access(folder, os.W_OK)) else nullcontext():
        _move_into_place(folder)
        yield


def written_hashes(folder: Path, owner: str) -> dict[str, str]:
    """The hash of each file as `owner` wrote it. Empty for a folder that was copied without its hidden files."""
    return _manifest(folder).get(owner, {})


def sha256(*pieces: Any) -> str:
    """The hash by which a file is recognised."""
    found = hashlib.sha256()
    for piece in pieces:
        found.update(piece)
    return found.hexdigest()


def _hash_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _move_into_place(folder: Path) -> None:
    if (written := folder / WRITTEN).is_dir():
        for path in list(written.iterdir()):
            path.replace(folder / path.name)
        written.rmdir()


def _manifest(folder: Path) -> dict[str, dict[str, str]]:
    try:
        return {owner: dict(hashes) for owner, hashes in json.loads((folder / MANIFEST).read_bytes()).items()}
    except (OSError, ValueError, TypeError, AttributeError):
        return {}


def path_of(given: str | Path) -> Path:
    """`given` with ~ as the home folder. Unlike pathlib, it leaves an unknown ~name, or ~$prices.xlsx, alone."""
    return Path(os.path.expanduser(given))  # noqa: PTH111


def cache_folder(name: str) -> Path | None:
    """The cache's folder `name`; None where it cannot be written, as in a read-only home, or where others can."""
    folder = Path(platformdirs.user_cache_dir("compoundrl")) / name
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return None
    private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return folder if private and os.access(folder, os.W_OK) else None


def keep(file: Path, content: bytes) -> None:
    """Leave `content` for a later run. A full cache costs only the resuming, so it is no error."""
    with suppress(OSError):
        file.write_bytes(_seal(file, content) + content)


def kept(file: Path) -> bytes | None:
    """What `keep` left, if it is there and whole."""
    with suppress(OSError):
        found = file.read_bytes()
        return found[SEAL_BYTES:] if found[:SEAL_BYTES] == _seal(file, found[SEAL_BYTES:]) else None
    return None


def _seal(file: Path, content: bytes) -> bytes:
    """A hash that a changed byte, or another file's content, does not match."""
    return hashlib.sha256(file.name.encode() + content).digest()
