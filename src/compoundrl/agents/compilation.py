"""Keeping compiled code between processes."""

import os
from functools import cache
from pathlib import Path

import jax
import platformdirs


@cache
def keep_compiled_code() -> None:
    """Point JAX's persistent cache at a folder private to the user, unless the user has chosen one.

    Called when work starts, never on import. JAX runs what it finds there, so a folder that others can write
    to is not used. Without a usable folder, as in a read-only home, each process compiles anew.
    """
    if jax.config.jax_compilation_cache_dir:  # type: ignore[attr-defined]
        return
    folder = Path(platformdirs.user_cache_dir("compoundrl")) / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return
    private = os.name != "posix" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    if private and os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
