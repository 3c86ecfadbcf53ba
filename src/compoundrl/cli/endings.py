"""How a command ends when it cannot finish: one message, and a status."""

import os
import signal
import sys
from collections.abc import Callable

from compoundrl.core.errors import InputError

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
RESTORE_LINE = "\r\x1b[2K\x1b[?25h"
"""Erases a progress bar, and shows the cursor that it hid."""


def stop_at_once_on_ctrl_c() -> None:
    """End the process on Ctrl-C without unwinding, which is safe since every write is whole or not at all.

    A KeyboardInterrupt would wait for compiled code, and is lost or garbled when it lands in the import of an
    extension or in JAX's garbage collection callback.
    """

    def stop(*_: object) -> None:
        message = "Interrupted. Saved results are whole, and a study resumes from its finished fits.\n"
        try:
            os.write(2, (RESTORE_LINE * os.isatty(2) + message).encode())
        finally:
            os._exit(INTERRUPTED)

    # Or the helper of any worker processes would warn that it had to tidy up after such an end.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # as for a shell's background job
        signal.signal(signal.SIGINT, stop)


def status_of(command: Callable[[], None]) -> int:
    """Run `command`, and say why if it fails for a reason that is the user's to mend."""
    try:
        command()
        print(end="", flush=True)  # so that a full disk or a closed pipe is met while it can be reported
    except BrokenPipeError:
        _drop_output()
        return CLOSED_PIPE
    except InputError as error:
        return _refuse(str(error))
    except OSError as error:
        _drop_output()
        place = error.filename or "a file or standard output"
        return _refuse(f"Cannot use {place}: {error.strerror or error}. Mend that, or give another place.")
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "out of memory" not in str(error).lower():
            raise
        return _refuse(
            "Out of memory. Give fewer --workers or --seeds, a smaller --batch, --window or --widths, "
            "or fewer bars with --bar or --start."
        )
    return 0


def _refuse(message: str) -> int:
    from compoundrl.report.terminal import note

    note(f"error: {message}", style="red")
    return BAD_INPUT


def _drop_output() -> None:
    """Python would try again at exit to write what standard output did not take, and complain."""
    try:
        print(end="", flush=True)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
