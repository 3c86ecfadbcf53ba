"""The layout of `--help`: the most used options first, and each default once."""

import re
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import App, Parameter
from cyclopts.help import DefaultFormatter, HelpEntry, HelpPanel

from compoundrl.settings.costs import Costs
from compoundrl.settings.fields import flag

if TYPE_CHECKING:
    from rich.console import Console, ConsoleOptions

STUDY = "Study"
FIRST = ("agent", "fee_bps", "short", "max_leverage", "benchmark", "features", "folds", "seeds", "seed")
"""The options that come first in a study's help. Any other stands under the title of the class that declares it."""
TITLES = {Costs: "Other costs, the account, and fills"}
REST = "Objective and size of the bet"


class Layout(DefaultFormatter):
    """Cyclopts' own, with a study's options, which are too many for one panel, split into several."""

    def __call__(self, console: "Console", options: "ConsoleOptions", panel: HelpPanel) -> None:
        entries = [_default_once(entry) for entry in panel.entries]
        for title, part in (_split(entries) if panel.title == STUDY else {panel.title: entries}).items():
            super().__call__(console, options, panel.copy(title=title, entries=part))


def show_agent_options(arguments: Sequence[str]) -> None:
    """Print the options of the agent that `arguments` name, if they name one."""
    if named := re.search(r"--agents?[= ](\S+\.py:\w+|[\w-]+)(?=[:, ]|$)", " ".join(arguments)):
        from compoundrl.evaluation.walk_forward.strategy import Strategy

        strategy = Strategy.resolved(named[1])
        agent, listed = strategy.given, [f"{flag(name)} {value}" for name, value in strategy.own_options.items()]
        if not (listed and strategy.is_built_in):
            print(f"Options of {named[1]}, with their defaults: {'; '.join(listed) or 'none'}.")
            return

        def options(*, own: Any = None) -> None: ...

        options.__annotations__["own"] = Annotated[type(agent), Parameter(name="*", group=f"Options of {named[1]}")]
        plain = Parameter(negative_iterable=(), negative_none=())
        app = App(default_command=options, default_parameter=plain, help_flags=(), version_flags=(), usage="", help="")
        app.help_format, app.help_formatter = "plaintext", Layout()
        app.help_print([])


def _split(entries: list[HelpEntry]) -> dict[str, list[HelpEntry]]:
    left = {entry.names[0].removeprefix("--").replace("-", "_"): entry for entry in entries}
    first = [left.pop(name) for name in FIRST]
    later = {
        title: [left.pop(field.name) for field in fields(kind) if field.name in left] for kind, title in TITLES.items()
    }
    return {STUDY: first, REST: list(left.values()), **later}


def _default_once(entry: HelpEntry) -> HelpEntry:
    """Defaults as one would type them, unless the description has one in words."""
    if entry.default is None or "Default:" in str(getattr(entry.description, "primary_renderable", entry.description)):
        return entry.copy(default=None)
    return entry.copy(default={"False": "off", "()": "none"}.get(entry.default, entry.default.strip("()")))
