"""What time stamps show: their zone, when each bar starts and ends, and when the next one comes."""

import datetime
import re
import zoneinfo
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from compoundrl.core.errors import InputError
from compoundrl.data.prices import stamps_of
from compoundrl.data.reading.vocabulary import by_word

Stamps: TypeAlias = NDArray[np.datetime64]
INSTANT, SECOND, HOUR, DAY = (np.timedelta64(seconds, "s") for seconds in (0, 1, 3600, 86_400))
ZONE_HOURS, HEADER_ZONES = {"": 0} | by_word("zone_hours"), by_word("header_zones")


def are_dates(stamps: Stamps) -> bool:
    """Whether every stamp is a midnight."""
    return stamps.dtype.kind == "M" and all((part.astype("M8[D]") == part).all() for part in (stamps[:9], stamps))


def as_dates(time: pd.DatetimeIndex) -> tuple[pd.DatetimeIndex, np.timedelta64 | None]:
    """Daily bars at a local midnight as dates, with how far their zone is ahead of UTC. Other times in UTC."""
    utc = time.tz_convert("UTC")
    if utc[:50].hour.nunique() > 2 or are_dates(stamps_of(utc)):
        return utc, None
    local = time.tz_localize(None)
    if not are_dates(stamps_of(local)):
        # Written in UTC, an American midnight moves with summer time, and an eastern week begins on Sunday.
        local, hours = utc.round("D").tz_localize(None), set(utc.hour + utc.minute / 60)
        eastern = all(hour > 12 for hour in hours - {0}) and local.day_of_week.max() < 5 and 6 in utc.day_of_week
        if len(time) < 20 or len(hours) > 2 or not (eastern or hours in ({4, 5}, {5, 6})):
            return utc, None
    return local, stamps_of(local)[-1] - stamps_of(utc)[-1]


def bar_length(stamps: Stamps) -> np.timedelta64:
    """The usual gap between rows that follow on. Ticks have none, so theirs is the resolution of their stamps."""
    gaps = np.diff(stamps[-10_000:])
    gaps = gaps[gaps > INSTANT]
    if len(gaps) < 3:
        return DAY * are_dates(stamps)
    short, usual = np.sort(gaps)[[len(gaps) // 10, len(gaps) // 2]]
    if short >= 20 * DAY:
        return usual
    common = (gap for gap in (short, usual) if np.mean(gaps == gap) >= 0.25)
    return next(common, np.gcd.reduce(gaps.view(np.int64)).astype(gaps.dtype))


def spans(stamps: Stamps, at_end: bool = False) -> tuple[Stamps, Stamps]:
    """When each bar starts and ends. Its stamp is its start, unless that is `at_end` or late in its week or month."""
    length = bar_length(stamps)
    if at_end and length <= DAY:
        return stamps - length, stamps
    if not are_dates(stamps):
        return stamps, np.minimum(stamps + length, np.r_[stamps[1:], stamps[-1] + length])
    days, months = pd.DatetimeIndex(stamps), round(length / DAY / 30.4)
    if length >= 20 * DAY:
        month = stamps.astype("M8[M]")
        if at_end or np.quantile(days.day, 0.9) > 7:
            return np.minimum(month + 1 - months, stamps), stamps + DAY
        return stamps, np.maximum(month + months, stamps)
    if length < 7 * DAY:
        return stamps, stamps + DAY
    weekday = np.bincount(days.day_of_week).argmax()
    if at_end or weekday in (4, 5):
        return stamps + DAY - length, stamps + DAY
    return stamps, stamps + length - (days.day_of_week.to_numpy() - weekday) % 7 * DAY


def next_row(stamps: Stamps) -> np.datetime64:
    """The earliest time at which another row is to be expected, by the sessions and weekdays of the latest rows."""
    last, length = stamps[-1], bar_length(stamps)
    if length >= 20 * DAY:
        return (last.astype("M8[M]") + round(length / DAY / 30.4)).astype(last.dtype)
    recent = pd.DatetimeIndex(stamps[np.searchsorted(stamps, last - 35 * DAY) :])
    today = recent[-1].normalize()
    # Fridays may close early, so the same weekday tells best. Its two latest sessions allow for a half day.
    earlier = recent[recent < today]
    alike = earlier[earlier.day_of_week == today.day_of_week]
    sessions = pd.Series(alike if len(alike) > 1 else earlier)
    closes = sessions.groupby(sessions.dt.normalize()).max()[-2:]
    if length < DAY and not last - today >= (closes - closes.index).max():
        return last + length
    open_days = [day in recent.day_of_week or day < 5 or len(earlier) < 5 for day in range(7)]
    return max(np.busday_offset(last.astype("M8[D]") + 1, 0, "forward", weekmask=open_days), last + length)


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
