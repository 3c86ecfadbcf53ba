"""Arrays and a JSON header as one safetensors file, which runs nothing when it is read."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from compoundrl.storage.record import strict


def packed(tensors: Mapping[str, NDArray], **header: Any) -> bytes:
    """The file's content."""
    # safetensors writes an array's memory as it lies, which scrambles one that is not in C order.
    arrays = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
    return save(arrays, {key: json.dumps(strict(value)) for key, value in header.items()} or None)


def unpacked(content: bytes) -> tuple[dict[str, NDArray], dict[str, Any]]:
    """The arrays and the header again. safetensors gives a header only of a file on disk, so it is read here."""
    tensors, length = load(content), int.from_bytes(content[:8], "little")
    header = json.loads(content[8 : 8 + length]).get("__metadata__", {})
    return tensors, {key: json.loads(text) for key, text in header.items()}
