"""Compiling our own programs, and keeping them between processes, without touching the host's JAX settings."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache, partial, wraps
from inspect import ismethod
from operator import itemgetter
from pathlib import Path
from threading import Lock
from typing import Any, Self

import equinox as eqx
import jax
import jaxlib
import numpy as np
from jax.experimental import serialize_executable
from jaxtyping import PyTree

from compoundrl.storage.folder import cache_folder, keep, kept

CACHE_BYTES = 128 * 2**20
REPRODUCIBLE: Any = {"xla_gpu_deterministic_ops": True}
SOONER: Any = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ <= (0, 10, 2) else {}
"""XLA's older code generator, which is due to go. It compiles in half the time, and its code is a tenth slower."""
_platform: ContextVar[str] = ContextVar("platform", default="cpu")


@contextmanager
def on_platform(platform: str) -> Iterator[None]:
    """Within this, and in this thread, `compiled` functions run on `platform`. Elsewhere they run on the CPU."""
    token = _platform.set(platform)
    try:
        yield
    finally:
        _platform.reset(token)


def compiled(function: Callable[..., Any], /, x64: bool = False, **cpu_options: Any) -> Callable[..., Any]:
    """`jax.jit` for positional arguments, called from outside any trace.

    Whatever the host has set, it computes in float32 (or with `x64`, float64), and never in a GPU's TF32.
    `cpu_options` are XLA's.
    """
    lock = Lock()  # folds start together, and each thread would compile the same program

    @lru_cache(64)
    def program(structure: Any, shapes: tuple, device: Any) -> jax.stages.Compiled:
        lowered = jax.jit(function, keep_unused=True).lower(*structure.unflatten(shapes))
        return _load_or_compile(lowered, device, cpu_options if device.platform == "cpu" else REPRODUCIBLE)

    @wraps(function)
    def run(*arguments: Any, as_program: bool = False) -> Any:
        device = jax.devices(_platform.get())[0]
        with jax.enable_x64(x64), jax.default_matmul_precision("highest"), jax.default_device(device):
            leaves, structure = jax.tree.flatten(arguments)
            with lock:
                ready = program(structure, tuple(map(jax.typeof, leaves)), device)
            return ready if as_program else ready(*arguments)

    return run


def repeated(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `compiled` function for many calls with the same shapes and types, whose program is looked up once."""
    programs: list[Callable[..., Any]] = []

    def run(*arguments: Any) -> Any:
        if not programs:
            programs.append(function(*arguments, as_program=True))
        return programs[0](*arguments)

    return run


def bound(function: Callable[..., Any], *fixed: Any) -> Callable[..., Any]:
    """`compiled(function)` with its first arguments fixed, for very many calls on little data.

    Their arrays travel as one float32 vector, since passing each would cost more than the arithmetic.
    """
    leaves, structure = jax.tree.flatten(fixed)
    with jax.enable_x64(False):
        layout = _Layout(function, structure, tuple(map(jax.typeof, leaves)))
    return partial(_call_bound, layout, np.concatenate([np.ravel(leaf) for leaf in leaves], dtype=np.float32))


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Layout:
    function: Callable[..., Any]
    structure: Any
    types: tuple


@compiled
def _call_bound(layout: _Layout, vector: jax.Array, *rest: Any) -> Any:
    parts = jax.numpy.split(vector, np.cumsum([kind.size for kind in layout.types])[:-1])
    leaves = (part.reshape(kind.shape).astype(kind.dtype) for part, kind in zip(parts, layout.types, strict=True))
    return layout.function(*layout.structure.unflatten(leaves), *rest)


def _load_or_compile(lowered: jax.stages.Lowered, device: Any, options: Any) -> jax.stages.Compiled:
    """An entry that fails its checksum is compiled and written again."""
    settings, text = jax.config.values, lowered.as_text()
    ours = settings["jax_enable_compilation_cache"] and not settings["jax_compilation_cache_dir"]
    if not ours or "callback" in text or not (folder := cache_folder("compiled")):
        return lowered.compile(options)
    machine = device.client.platform_version, device.device_kind, np.show_config("dicts")["SIMD Extensions"]
    versions = jax.__version__, jaxlib.__version__, os.environ.get("XLA_FLAGS")
    entry = folder / hashlib.sha256(f"{machine}{versions}{options}{text}".encode()).hexdigest()
    if code := kept(entry):
        with suppress(OSError):
            entry.touch()
        trees = lowered.in_tree, lowered.out_tree
        return serialize_executable.deserialize_and_load(code, *trees, device.client, [device])
    program = lowered.compile(options)
    # Another process may delete an entry meanwhile, and JAX cannot serialise every program.
    with suppress(OSError, ValueError, NotImplementedError):
        keep(entry, serialize_executable.serialize(program)[0])
        _evict(folder)
    return program


def _evict(folder: Path) -> None:
    """Delete the least recently used entries beyond the limit."""
    total = 0
    for status, entry in sorted(((one.stat(), one) for one in folder.iterdir()), key=lambda one: -one[0].st_mtime):
        total += status.st_size
        if total > CACHE_BYTES:
            entry.unlink()


@dataclass(frozen=True)
class Rest:
    """All of an object but its arrays. Two are equal, and share a compiled program, only if neither can change."""

    tree: PyTree = field(compare=False)
    identity: Any


class Closed(eqx.Module):
    """A user's network or environment as compiled code takes it: a tree of arrays, with all else static."""

    arrays: PyTree
    rest: Rest = eqx.field(static=True)

    @classmethod
    def of(cls, tree: PyTree) -> Self:
        arrays, rest = eqx.partition(tree, eqx.is_array)
        leaves, structure = jax.tree.flatten(rest)
        return cls(arrays, Rest(rest, (structure, leaves) if all(map(_is_value, leaves)) else object()))

    def opened(self) -> PyTree:
        """The object again."""
        return eqx.combine(self.arrays, self.rest.tree)


def _is_value(leaf: Any) -> bool:
    """Whether it is hashed by its content, as a number or a frozen dataclass is, which promises no change."""
    with suppress(TypeError):
        owner = leaf.__self__ if ismethod(leaf) else leaf
        return hash(owner) != object.__hash__(owner)
    return False


def stacked(trees: Sequence[PyTree]) -> PyTree:
    """The trees, one a seed or a run, as one that has them on a first axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def unstacked(tree: PyTree) -> list[PyTree]:
    """One tree for each place on the first axis."""
    return [jax.tree.map(itemgetter(index), tree) for index in range(len(jax.tree.leaves(tree)[0]))]
