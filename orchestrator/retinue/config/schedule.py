"""When a job is due: a cron expression, an interval, or one moment."""

import re
from contextlib import suppress
from datetime import datetime, tzinfo

_INTERVAL = re.compile(r"every ([0-9]{1,6}(?:\.[0-9]+)?)? ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?)")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORMS = 'write five cron fields such as "30 6 * * mon-fri", or "@daily", "every 2h" or "2030-01-31 09:00"'


def next_due(schedule: str, zone: tzinfo, after: float) -> float | None:
    """The first due time later than `after`, if there is one. Raises ValueError for what is no schedule."""
    text = " ".join(schedule.lower().split())
    text = _NICKNAMES.get(text, text)
    interval = _INTERVAL.fullmatch(text)
    if interval and (seconds := round(float(interval[1] or 1) * _SECONDS[interval[2][0]])):
        # Counted from the epoch, so that a restart neither puts a job off nor brings it forward.
        return (after // seconds + 1) * seconds
    # Six fields are refused: some programs put the seconds first, and others last.
    if len(text.split()) == 5:
        return _next_match(text, zone, after)
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.upper())
        due = moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
        return due if due > after else None
    raise ValueError(f"not a schedule; {_FORMS}")


def _next_match(expression: str, zone: tzinfo, after: float) -> float | None:
    from cronsim import CronSim, CronSimError

    try:
        times = (match.timestamp() for match in CronSim(expression, datetime.fromtimestamp(after, zone)))
    except CronSimError as error:
        raise ValueError(f"{str(error).lower()}; {_FORMS}") from None
    # In the hour that repeats when clocks go back, the first match may lie in its first pass.
    return next((due for due in times if due > after), None)


def zone_named(name: str | None) -> tzinfo:
    """Without a name, the machine's own."""
    from zoneinfo import ZoneInfo

    from tzlocal import get_localzone

    try:
        return ZoneInfo(name) if name else get_localzone()
    except (KeyError, ValueError, OSError):
        cause = "no such time zone" if name else "the machine's time zone is not known"
        raise ValueError(f"{cause}; give `timezone` a name such as Europe/Berlin or UTC") from None
