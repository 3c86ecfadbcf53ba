"""The user's private folder for what can be made again."""

import os
from pathlib import Path

import platformdirs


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
