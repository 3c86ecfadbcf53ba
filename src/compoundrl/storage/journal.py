"""The journal's SQLite file. A day's work is one transaction, and decisions and fills can only be added."""

import hashlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from compoundrl.core.errors import InputError, require

FORMAT_VERSION = 1
APPLICATION = int.from_bytes(b"crlj")
PATIENCE = 900
"""Seconds to wait for another job on the same journal."""
Log: TypeAlias = Literal["decisions", "refits", "fills"]
LOGS: dict[Log, str] = {
    "decisions": "time, symbol TEXT, target REAL, position REAL, recorded TEXT",
    "refits": "time, bars INTEGER",
    "fills": "time, symbol TEXT, units REAL, price REAL, cost REAL, deposit REAL",
}
Row: TypeAlias = tuple[Any, ...]


@dataclass(frozen=True)
class Journal:
    """An open transaction. Whatever is read back is checked against its hash."""

    path: Path
    _connection: sqlite3.Connection
    _checked: set[Log] = field(default_factory=set)

    def has(self, name: str) -> bool:
        """Whether there is a part called `name`."""
        return self._connection.execute("SELECT 1 FROM parts WHERE name = ?", (name,)).fetchone() is not None

    def get(self, name: str) -> bytes:
        """The part called `name`."""
        found = self._connection.execute("SELECT content, sha256 FROM parts WHERE name = ?", (name,)).fetchone()
        require(found and found[1] == hashlib.sha256(found[0]).hexdigest(), _damaged(self.path))
        return found[0]

    def put(self, name: str, content: bytes) -> None:
        """Set the part called `name`."""
        row = name, content, hashlib.sha256(content).hexdigest()
        self._connection.execute("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", row)

    def rows(self, log: Log) -> list[Row]:
        """A log, oldest first."""
        rows = self._rows(log)
        require(self.get(log) == _hash(rows) if self.has(log) else not rows, _damaged(self.path))
        self._checked.add(log)
        return rows

    def append(self, log: Log, rows: Iterable[Sequence[Any]]) -> None:
        """Add to a log."""
        if rows := list(rows):
            if log not in self._checked:  # or the new hash would cover up a change
                self.rows(log)
            self._connection.executemany(f"INSERT INTO {log} VALUES ({', '.join('?' * len(rows[0]))})", rows)
            self.put(log, _hash(self._rows(log)))

    def _rows(self, log: Log) -> list[Row]:
        return self._connection.execute(f"SELECT * FROM {log} ORDER BY rowid").fetchall()


@contextmanager
def opened(path: Path) -> Iterator[Journal]:
    """The journal at `path`, new if there is none, for this job alone. An error leaves it as it was."""
    try:
        with closing(sqlite3.connect(path, timeout=PATIENCE, isolation_level=None)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            _prepare(connection, path)
            yield Journal(path, connection)
            connection.execute("COMMIT")
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot use {path}: {error}. What it held is unchanged. Mend that, and run again.") from error
    except sqlite3.DatabaseError as error:
        raise InputError(_damaged(path)) from error


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    def value(query: str) -> int:
        return connection.execute(query).fetchone()[0]

    if value("SELECT count(*) FROM sqlite_master"):
        require(value("PRAGMA application_id") == APPLICATION, f"{path} is not a journal. Move it away.")
        found = value("PRAGMA user_version")
        require(
            found <= FORMAT_VERSION,
            f"{path} has format {found}, and this release reads up to {FORMAT_VERSION}. Upgrade compoundrl.",
        )
        return
    connection.execute(f"PRAGMA application_id = {APPLICATION}")
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    connection.execute("CREATE TABLE parts (name TEXT PRIMARY KEY, content BLOB, sha256 TEXT)")
    for log, columns in LOGS.items():
        connection.execute(f"CREATE TABLE {log} ({columns})")
        for action in ("UPDATE", "DELETE"):
            connection.execute(
                f"CREATE TRIGGER no_{action}_{log} BEFORE {action} ON {log} "
                "BEGIN SELECT RAISE(ABORT, 'a journal is never rewritten'); END"
            )


def _hash(rows: list[Row]) -> bytes:
    return hashlib.sha256(repr(rows).encode()).digest()


def _damaged(path: Path) -> str:
    return f"{path} is cut short or changed. Restore it from a copy, or move it away to begin a new journal."
