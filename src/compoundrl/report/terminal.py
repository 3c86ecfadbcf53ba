"""Printing results: tables and sentences on standard output, notes on standard error."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
ASCII = str.maketrans({"−": "-", "–": "-", "×": "x", "≤": "<=", "±": "+-", "…": "...", "“": '"', "”": '"'})


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit with 1, where the command line has a status of its own for this."""
        raise BrokenPipeError

    def plain(self, value: object, style: str = "") -> Text:
        """`value` as text: neither Rich's markup nor a terminal's control codes act, whoever wrote it."""
        text = CONTROL.sub(lambda found: ascii(found[0])[1:-1], str(value))
        try:
            text.encode(self.encoding)
        except UnicodeEncodeError:  # as where Windows redirects output
            text = text.translate(ASCII).encode(self.encoding, "backslashreplace").decode(self.encoding)
        return Text(text, style=style)


def say(text: object, style: str = "") -> None:
    """Print a line of the result."""
    console = _Console(soft_wrap=True)
    console.print(console.plain(text, style))


def note(text: object, style: str = "dim") -> None:
    """Print a line on standard error."""
    console = _Console(stderr=True, soft_wrap=True)
    console.print(console.plain(text, style))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table whose first column names the rows."""
    console = _Console()
    drawn = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_header=any(header))
    for index, name in enumerate(header):
        drawn.add_column(console.plain(name), justify="right" if index and any(header) else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*map(console.plain, row))
    console.print(drawn)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """A bar on standard error, if that is a terminal, and the function that moves it to a share done."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn

    console = Console(stderr=True)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share: bar.update(task, completed=share)
