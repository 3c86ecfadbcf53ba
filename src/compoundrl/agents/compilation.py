"""Keeping compiled code between processes."""

from contextlib import suppress
from functools import cache

import jax

from compoundrl.core.cache import cache_folder


@cache
def keep_compiled_code() -> None:
    """Point JAX's persistent cache at a private folder, unless the user has chosen one.

    Called when work starts, never on import. Without a usable folder each process compiles anew.
    """
    if not jax.config.jax_compilation_cache_dir and (folder := cache_folder("compiled")):  # type: ignore[attr-defined]
        for entry in folder.iterdir():  # a full disk leaves empty entries, which JAX never writes again
            with suppress(OSError):
                if not entry.stat().st_size:
                    entry.unlink()
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
