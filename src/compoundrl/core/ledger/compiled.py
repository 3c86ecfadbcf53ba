"""The ledger's loop as machine code, once a process has done enough work to repay loading it."""

import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

from compoundrl.core.ledger import loop, sizing, terms

WORTH_LOADING = 10_000
"""Bars times assets that Python works through in the time that Numba and the cached code take to load."""
_done = 0


def loop_for(cells: int) -> Callable[..., None]:
    """`loop.run`, for a run of so many bars times assets. Its results are the same, compiled or not."""
    global _done
    _done += cells
    return _compiled() if _done > WORTH_LOADING else loop.run


@cache
def _compiled() -> Callable[..., None]:
    import numba
    from numba.extending import register_jitable

    # The loop allocates nothing, so it can do without reference counts, which would take most of its time.
    options: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "forceinline": True}
    modules = terms, sizing, loop
    for function in {function for module in modules for _, function in inspect.getmembers(module, inspect.isfunction)}:
        if function.__module__.startswith(__package__):
            register_jitable(**options)(function)
    version = zlib.crc32("".join(map(inspect.getsource, modules)).encode())

    def run(market: terms.Market, book: terms.Book, log: loop.Log, start: int, is_new: bool, skip: bool) -> None:
        _ = version  # Numba's cache looks only at this file and at what this function closes over
        loop.run(market, book, log, start, is_new, skip)

    compiled = numba.njit(run, nogil=True, **options)
    with suppress(RuntimeError):  # there is no folder to write in, so each process compiles
        compiled.enable_caching()
    return compiled
