"""Studies of earlier formats in today's terms. Their files, and the summary that they show, stay as they were."""

from collections.abc import Mapping
from typing import Any


def current_options(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a saved study ran with. Format 1 lists every agent's, whichever ran."""
    options = dict(summary["settings"])
    if summary["format_version"] == 1 and options.get("agent") == "q" and options.get("discount") == 0.95:
        options["discount"] = 0.999  # which that value stood for
    return options


def current_reading(summary: Mapping[str, Any]) -> dict[str, Any]:
    """The options that a saved study read its prices with. Format 1 was fitted on local midnights in UTC."""
    return {**summary["reading"], **({"dates": False} if summary["format_version"] == 1 else {})}
