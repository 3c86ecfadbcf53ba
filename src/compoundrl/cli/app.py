"""The `compoundrl` command."""

import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError

from compoundrl.core.errors import InputError

app = App(name="compoundrl", help="Train agents for compound growth, and learn truthfully whether they work.")
for name in ("demo", "inspect", "study", "compare", "signal", "backtest", "kelly", "reproduce"):
    app.command(f"compoundrl.cli.{name}:{name}", name=name)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Bad input gives one message and the status 2."""
    try:
        app(arguments, exit_on_error=False, print_error=False, result_action="return_value")
    except (InputError, CycloptsError, OSError) as error:
        from compoundrl.report.terminal import note

        note(f"error: {error}", style="red")
        return 2
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 130
    return 0
