"""The user's private folder for what can be made again."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

SEAL = hashlib.sha256().digest_size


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
        return found[SEAL:] if found[:SEAL] == _seal(file, found[SEAL:]) else None
    return None


def _seal(file: Path, content: bytes) -> bytes:
    """A hash that a changed byte, or another file's content, does not match."""
    return hashlib.sha256(file.name.encode() + content).digest()
