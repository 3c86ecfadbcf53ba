"""The one exception that is the user's to mend."""


class InputError(ValueError):
    """Bad input. The message names the cause, the place and the remedy; the command line exits 2 with it."""


def require(condition: object, message: str) -> None:
    """Refuse the input with `message` unless `condition` holds."""
    if not condition:
        raise InputError(message)
