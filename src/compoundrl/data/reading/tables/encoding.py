"""Text in any usual encoding, as UTF-8."""

import io
import re

import numpy as np
import pyarrow as pa

from compoundrl.core.errors import InputError
from compoundrl.data.reading.tables.unpack import Bytes, drained
from compoundrl.data.reading.vocabulary import encodings_for


def as_utf8(data: Bytes, source: str, encoding: str | None) -> Bytes:
    """`data` in UTF-8, with no byte-order mark."""
    encoding = encoding or _detected(data)
    if encoding is None:
        return data
    try:
        return drained(io.TextIOWrapper(pa.BufferReader(data), encoding, "replace", newline=""), source)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"--encoding {encoding} cannot read {source}. Give one such as utf-8 or cp1252.") from error


def _detected(data: Bytes) -> str | None:
    """None for ASCII. Digits drown the few letters that tell, so the detector sees only the words with those."""
    if np.frombuffer(data, np.uint8).max(initial=0) < 128 and b"\0" not in data[:4]:
        return None
    from chardet import detect

    start = max(next(re.finditer(rb"[\0\x80-\xff]", data)).start() - 200, 0)
    sample, words = data[start : start + 20_000], []
    if b"\0" not in sample:  # in UTF-16 and UTF-32, single bytes do not show where words end
        words = [word for word in dict.fromkeys(re.findall(rb"[@-\xff]+", sample)) if not word.isascii()]
    likely = encodings_for(words)
    return detect(b" ".join(words) or sample, include_encodings=likely, no_match_encoding=likely[0])["encoding"]
