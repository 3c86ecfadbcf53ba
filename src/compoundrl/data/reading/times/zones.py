"""Time zones: in a cell, in a header or in an option."""

import datetime
import re
import zoneinfo

import pandas as pd

from compoundrl.core.errors import InputError
from compoundrl.data.prices import stamps_of
from compoundrl.data.reading.times.clock import are_dates
from compoundrl.data.reading.vocabulary import by_word

ZONE_HOURS, HEADER_ZONES = {"": 0} | by_word("zone_hours"), by_word("header_zones")


def offset_of(zone: str) -> int | None:
    """The seconds by which a zone such as EST, +05:30 or GMT-4 is ahead of UTC."""
    found = re.fullmatch(r"([A-Z]*) ?(?:([-+])([01]?[0-9])(?::?([0-5][0-9]))?)?(?: \(.*\)| [A-Z]{3,4})?", zone)
    if not zone or not found or found[1] not in ZONE_HOURS:
        return None
    name, sign, hours, minutes = found.groups()
    return int(sign + "1") * (3600 * int(hours) + 60 * int(minutes or 0)) if sign else 3600 * ZONE_HOURS[name]


def zone_called(name: str) -> datetime.tzinfo:
    """The zone with this name or offset."""
    try:
        return zoneinfo.ZoneInfo(name)
    except (ValueError, KeyError, OSError) as error:
        if (offset := offset_of(name)) is None:
            raise InputError(f"{name!r} is no zone. Give --timezone one such as UTC, Asia/Tokyo or -05:00.") from error
        return datetime.timezone(datetime.timedelta(seconds=offset))


def is_place(zone: str) -> bool:
    """Whether `zone` is one such as Europe/Berlin."""
    return "/" in zone and zone in zoneinfo.available_timezones()


def zone_in(header: str) -> str:
    """The zone in a column's name, as in `Gmt time`, `Time (ET)` or `date UTC+8`; or nothing."""
    for word in re.findall(r"[A-Z][a-z]+/[A-Z]\w+|(?:UTC|GMT) ?[-+][\d:]+|[A-Z]?[a-z]+|[A-Z]+", header):
        if word.upper() in HEADER_ZONES or word[-1].isdigit() or is_place(word):
            return HEADER_ZONES.get(word.upper(), word)
    return ""


def in_zone(index: pd.DatetimeIndex, zone: str, source: str) -> pd.DatetimeIndex:
    """Local times with their zone. The hour that repeats in autumn is told apart by the order of the rows."""
    known, place = index.dropna(), zone_called(zone)
    step = -1 if len(known) and known[0] > known[-1] else 1
    try:
        return index[::step].tz_localize(place, ambiguous="infer")[::step]
    except ValueError as error:
        if are_dates(stamps_of(known)):  # some zones skip a midnight
            return index.tz_localize(datetime.timezone(place.utcoffset(known[0]) or datetime.timedelta()))
        raise InputError(f"{source}: the times do not fit the zone {zone!r} ({error}). Check --timezone.") from error
