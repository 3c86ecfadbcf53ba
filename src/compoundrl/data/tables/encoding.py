"""Text in any usual encoding, as UTF-8."""

import io
import json
import re

import numpy as np
import pyarrow as pa

from compoundrl.core.errors import InputError
from compoundrl.data.tables.unpack import Bytes, drained
from compoundrl.data.vocabulary import ENCODINGS, is_word


def as_utf8(data: Bytes, source: str, encoding: str | None) -> Bytes:
    """`data` in UTF-8, with no byte-order mark."""
    encoding = encoding or _encoding(data)
    if encoding is None:
        return data
    try:
        return drained(io.TextIOWrapper(pa.BufferReader(data), encoding, "replace", newline=""), source)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"--encoding {encoding} cannot read {source}. Give one such as utf-8 or cp1252.") from error


def _encoding(data: Bytes) -> str | None:
    """The encoding in which most names of columns make sense; None for ASCII.

    A general detector needs prose, and misreads a line of names above thousands of digits.
    """
    if (unicode := json.detect_encoding(data[:4])) != "utf-8":
        return unicode
    if np.frombuffer(data, np.uint8).max(initial=0) < 128:
        return None
    first = next(re.finditer(rb"[\x80-\xff]", data)).start()
    sample = data[max(first - 200, 0) : first + 4000]

    def sense(encoding: str) -> tuple[int, int]:
        text = sample.decode(encoding, "replace")
        cells = {cell for cell in re.split(r'[,;|\t\r\n"]', text) if not cell.isascii() and "\ufffd" not in cell}
        return sum(map(is_word, cells)), -text[:-1].count("\ufffd")  # The sample may end within a letter.

    return max(ENCODINGS, key=sense)
