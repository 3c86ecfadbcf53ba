"""Values as bytes that run nothing when they are read: strict JSON, and arrays with a JSON header as safetensors."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load


def strict(value: Any) -> Any:
    """`value` in JSON's own types, with null for each undefined figure."""
    if type(value) is float:
        return value if math.isfinite(value) else None
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, Mapping):
        return {str(key): strict(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        return strict(value.tolist())
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    return str(value) if isinstance(value, str) else value


def to_json(value: Any) -> str:
    """`value` as strict JSON text."""
    return json.dumps(strict(value), indent=2, allow_nan=False)


def packed(tensors: Mapping[str, NDArray], **header: Any) -> bytes:
    """The file's content."""
    return b"".join(in_pieces(tensors, **header))


def in_pieces(tensors: Mapping[str, NDArray], **header: Any) -> list[Any]:
    """The same as buffers that share the arrays' memory. The library would copy them, which can take gigabytes."""
    entries: dict[str, Any] = {"__metadata__": {key: json.dumps(strict(value)) for key, value in header.items()}}
    pieces, end = [], 0
    for name, tensor in sorted(((name, np.asarray(one)) for name, one in tensors.items()), key=_widest_first):
        if tensor.dtype.kind not in "biufc" or tensor.itemsize > 8:
            raise TypeError(f"{name} is an array of {tensor.dtype}")
        dtype = "BOOL" if tensor.dtype == bool else f"{tensor.dtype.kind.upper()}{8 * tensor.itemsize}"
        entries[name] = {"dtype": dtype, "shape": tensor.shape, "data_offsets": [end, end := end + tensor.nbytes]}
        pieces.append(np.ascontiguousarray(tensor, tensor.dtype.newbyteorder("<")).data)
    text = json.dumps(entries, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [len(text).to_bytes(8, "little"), text, *pieces]


def _widest_first(named: tuple[str, NDArray]) -> tuple[int, str]:
    """Which keeps each array aligned."""
    return -named[1].itemsize, named[0]


def unpacked(content: bytes) -> tuple[dict[str, NDArray], dict[str, Any]]:
    """The arrays and the header again. safetensors gives a header only of a file on disk, so it is read here."""
    tensors, length = load(content), int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + length]).get("__metadata__", {})
    return tensors, {key: json.loads(text) for key, text in header.items()}
