"""Times as people type them. One without an offset is in this computer's zone."""

import re
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

_DAYS_AGO = {"today": 0, "yesterday": 1}
_TYPED = re.compile(
    r"(?P<day>\d{4}-\d\d-\d\d|\d{8})"
    r"(?:[T ]+(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)?"
    r" *(?P<zone>Z|UTC|[-+]\d\d(?::?\d\d)?)?)?",
    re.IGNORECASE,
)


class Period(NamedTuple):
    """Both ends are included, and have their offsets."""

    since: str | None
    until: str | None

    def __str__(self) -> str:
        ends = (("from", self.since), ("until", self.until))
        return " ".join(f"{word} {moment}" for word, moment in ends if moment)


def period_of(since: str | None, until: str | None) -> Period:
    """Raises `ValueError`, with words for the person who typed them."""
    first = None if since is None else _moment("--since", since, last=False)
    last = None if until is None else _moment("--until", until, last=True)
    period = Period(first.isoformat() if first else None, last.isoformat() if last else None)
    if first and last and first > last:
        raise ValueError(f"--since is later than --until: {period}")
    return period


def _moment(option: str, typed: str, *, last: bool) -> datetime:
    try:
        moment = _parsed(typed.strip(), last=last)
        # When the clocks go back an hour comes twice, and the period takes in both.
        return moment if moment.tzinfo else moment.replace(fold=last).astimezone()
    except (ValueError, OverflowError, OSError) as error:
        raise ValueError(
            f"{option} {typed!r}: {error}. Write it as 2027-03-01, '2027-03-01 14:30', "
            "2027-03-01T14:30+01:00, today or yesterday"
        ) from None


def _parsed(typed: str, *, last: bool) -> datetime:
    """The first or the last moment of the day, hour, minute or second that was typed."""
    default = time.max if last else time.min
    if (days := _DAYS_AGO.get(typed.lower())) is not None:
        return datetime.combine(datetime.now().astimezone().date() - timedelta(days), default)
    if not (parts := _TYPED.fullmatch(typed)):
        raise ValueError("that is not a date or a time")
    if parts["hour"] is None:
        return datetime.combine(date.fromisoformat(parts["day"]), default)
    zone = (parts["zone"] or "").upper().replace("UTC", "Z")
    stated = f"{parts['hour']:0>2}{parts['rest'] or ''}"
    clock = time.fromisoformat(stated + default.isoformat("microseconds")[len(stated) :] + zone)
    return datetime.combine(date.fromisoformat(parts["day"]), clock)
