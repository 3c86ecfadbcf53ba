"""The words of `vocabulary.toml`, and what a column's name says that it holds."""

import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

PRICES = ("open", "high", "low", "close", "adj_close", "adj_open", "adj_high", "adj_low", "bid", "ask")
"""The roles whose numbers are prices."""
VENDOR = (
    *("split", "dividend", "capital_gain", "delisting", "factor", "divisor", "total_return"),
    *("contract", "next_close", "next_contract", "spread_points", "funding"),
)
"""The roles that say something about the prices. A factor multiplies them, and a divisor divides."""
EVENTS = ("split", "dividend", "special_dividend", "capital_gain", "short_term_gain", "delisting")
"""The roles whose columns are empty but for the rows on which something happened to a holder."""

KNOWN = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
WORDS: dict[str, list[str]] = {name: words.split() for name, words in KNOWN["words"].items()}
PATTERNS: dict[str, str] = KNOWN["patterns"]
MISSING = {"", "#n/a n/a", *WORDS["blanks"]}
VALUE_NAMES, COUNTING_TIMES = ("", *WORDS["values"]), ("", *WORDS["counting"])


def by_word(table: str) -> dict[str, Any]:
    """A table whose keys are several words, with a key for each."""
    return {word: value for words, value in KNOWN[table].items() for word in words.split()}


def folded(text: str) -> str:
    """`text` in lower case and without accents."""
    letters = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i").replace("ł", "l"))
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """A column's name as the tables here spell it: `4. Adj Close` is adjclose."""
    return re.sub(r"[\W_]", "", re.sub(r"^\s*\d{1,2}[a-z]?\. ", "", folded(name)))


_ROLES = {key(name): (role, rank) for role, names in KNOWN["names"].items() for rank, name in enumerate(names.split())}
MONTH_OF = {
    name[:end]: n
    for n, names in enumerate(KNOWN["months"], 1)
    for name in folded(names).split()
    for end in range(3, 13)
}
"""Each month by its name or the start of it."""
del MONTH_OF["jui"]  # juin or juillet


@lru_cache(maxsize=4096)
def role_of(name: str) -> tuple[str, int]:
    """What a column called `name` holds, or "", and its rank among such columns: the lowest is the best."""
    if found := _ROLES.get(key(name)):
        return found
    bare = re.sub(r"[(\[][^()\[\]]*[)\]]", "", folded(name)).strip()
    role, rank = _ROLES.get(key(re.sub(PATTERNS["unit"], "", bare)), ("", 0))
    role = "adj_close" if role == "close" and re.search(PATTERNS["adjusted"], folded(name)) else role
    return role, rank + len(_ROLES)


def is_word(name: str) -> bool:
    """Whether `name` names a kind of column."""
    return bool(role_of(name)[0])


def money_role(name: str) -> str:
    """The kind of event that `name` names or comes near to, if any."""
    if role := role_of(name)[0]:
        return role if role in (*EVENTS, "funding") else ""
    words = folded(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name))
    near = (role for role, pattern in KNOWN["money"].items() if re.search(pattern, words))
    return "" if re.search(PATTERNS["no_event"], words) else next(near, "")


def field_likeness(names: Iterable[str]) -> float:
    """How much `names` look like an asset's fields, which each have their own role, and not like its symbols."""
    roles = {name: role_of(name) for name in names if name}
    closes = [rank for role, rank in roles.values() if role in ("close", "adj_close", "bid")]
    known = len({role for role, _ in roles.values()} & {*PRICES, *EVENTS, "volume"})
    return known / len(roles) + (0 in closes) + 0.1 * (not all(map(str.isupper, roles))) if closes else 0


def bare(path: Any) -> Path:
    """A file's whole path, without the suffixes of its format."""
    return Path(re.sub(PATTERNS["suffix"], "", os.fsencode(Path(path).absolute()).decode(errors="replace")))
