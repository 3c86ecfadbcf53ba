"""How the agents' compiled code runs: in float32, and kept between processes."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import ParamSpec, TypeVar

import jax

from compoundrl.storage.cache import cache_folder

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def in_float32(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function` with JAX's 64-bit mode off, so that a user's own setting changes no policy and no decision."""

    @wraps(function)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with jax.enable_x64(False):
            return function(*arguments, **keywords)

    return run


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
