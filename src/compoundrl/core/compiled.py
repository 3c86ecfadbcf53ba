"""Loops in plain Python that become machine code once a process has done enough work to repay loading it."""

import hashlib
import inspect
import json
import pickle
import sys
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

WORTH_LOADING = 10_000
"""The ledger's bars times assets that Python works through in the time that Numba and the cached code take to load."""
WORTH_COMPILING = 100_000
"""Those from which it is compiled, which five such runs repay. The demo and a study of one daily series have fewer."""


@dataclass
class Loop:
    """A function that calls only those of some `modules`. Its results are the same, compiled or not."""

    function: Callable[..., Any]
    modules: Sequence[ModuleType]
    options: dict[str, Any] = field(default_factory=dict)
    """Numba's."""
    done: int = 0

    def for_work(self, cells: int) -> Callable[..., Any]:
        """The function, for about as much work as so many bars times assets are to the ledger."""
        self.done += cells
        is_worth = self.done > WORTH_LOADING and (self.done > WORTH_COMPILING or self._is_kept)
        return self.compiled if is_worth else self.function

    @cached_property
    def _is_kept(self) -> bool:
        """Whether an earlier process has compiled it."""
        folder = self.compiled is not self.function and self.compiled.stats.cache_path  # type: ignore[attr-defined]
        return bool(folder and any(Path(folder).glob(f"{self.function.__name__}.*.code")))

    @cached_property
    def compiled(self) -> Callable[..., Any]:
        """The machine code, unless Numba is switched off."""
        import numba
        from numba.extending import register_jitable

        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return self.function
        options = {"error_model": "numpy", "no_cfunc_wrapper": True, **self.options}
        for module in self.modules:
            for _, one in inspect.getmembers(module, inspect.isfunction):
                if one.__module__ == module.__name__:
                    register_jitable(**options)(one)
        source = json.dumps([options, *map(inspect.getsource, self.modules)], default=sorted)
        return cached(numba.njit(self.function, nogil=True, **options), source)


def cached(function: Any, source: str = "") -> Callable[..., Any]:
    """A Numba `function` that keeps its machine code between processes, wherever that can be done.

    Numba sees a change only in the function itself, so give the `source` of all that it calls.
    """
    import numba

    with suppress(RuntimeError, OSError):  # there is no folder to write in, so each process compiles
        function.enable_caching()
        stem = Path(function.stats.cache_path) / f"{function.__name__}.{sys.implementation.cache_tag}"
        function._cache._cache_file = _SealedFiles(stem, numba.__version__ + source)
    return function


@dataclass(frozen=True)
class _SealedFiles:
    """Stands in for Numba's own files, which have no checksum: a changed byte there is a crash or a wrong figure."""

    stem: Path
    version: str

    def load(self, key: tuple) -> Any:
        """What was saved for `key`, or None, at which Numba compiles and saves again."""
        with suppress(OSError):
            seal, _, content = self._file(key).read_bytes().partition(b"\n")
            return pickle.loads(content) if seal == self._seal(key, content) else None
        return None

    def save(self, key: tuple, code: Any) -> None:
        """A full or read-only disk costs only the next process's time."""
        from numba.core.serialize import dumps

        content = dumps(code)
        with suppress(OSError):
            self._file(key).write_bytes(self._seal(key, content) + b"\n" + content)

    def _file(self, key: tuple) -> Path:
        """One for each signature and processor, so that newer code replaces older."""
        return Path(f"{self.stem}.{zlib.crc32(repr(key[:2]).encode()):08x}.code")

    def _seal(self, key: tuple, content: bytes) -> bytes:
        return hashlib.sha256(f"{self.version}{key}".encode() + content).hexdigest().encode()
