"""Text in any usual encoding, as UTF-8."""

import codecs
import re

import numpy as np

from compoundrl.core.errors import InputError, require
from compoundrl.data.tables.unpack import Bytes
from compoundrl.data.vocabulary import ENCODINGS, is_word

HEAD = 1 << 16


def as_utf8(data: Bytes, source: str, encoding: str | None) -> Bytes:
    """`data` in UTF-8, with no byte-order mark."""
    if encoding is None and np.frombuffer(data, np.uint8).max(initial=0) < 128 and b"\0" not in data[:HEAD]:
        return data
    try:
        text = str(data, encoding or _detected(data), errors="replace")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"--encoding {encoding} is unknown. Give one such as utf-8 or cp1252.") from error
    require(
        text[:HEAD].count("\0") < 0.01 * len(text[:HEAD]) + 1,
        f"{source} is not a table: it holds binary data. Give a CSV, Parquet or Excel file.",
    )
    return text.replace("\ufeff", "").encode(errors="replace")


def _detected(data: Bytes) -> str:
    from charset_normalizer import from_bytes

    unicode = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
    if data[:8].startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data[:4]:
        sample, choices = data[:HEAD], unicode[1:]
    else:
        # Digits say nothing about an encoding, and drown the few letters that do.
        start = found.start() if (found := re.search(rb"[\x80-\xff]", data)) else 0
        lines = data[max(start - 200, 0) : start + HEAD].splitlines()
        sample, choices = b"\n".join(lines[:-1] or lines), [unicode[0], *ENCODINGS]
    matches = from_bytes(sample, cp_isolation=choices, threshold=1.0, preemptive_behaviour=False)
    fitting = [name for name in choices for match in matches if name in match.could_be_from_charset]
    return max(fitting, key=lambda name: _known_words(sample, name), default="utf_8")


def _known_words(sample: bytes, encoding: str) -> int:
    """How many columns' names make sense in `encoding`. Valid UTF-8 is hardly ever anything else."""
    if encoding == "utf_8":
        return len(sample)
    return sum(map(is_word, re.split(r'[,;|\t\r\n"]', sample[:2000].decode(encoding, errors="replace"))))
