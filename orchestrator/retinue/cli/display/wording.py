"""Times, amounts and calls, in few characters."""

from contextlib import suppress

from pydantic_core import from_json

from retinue import Usage, events
from retinue.cli.text import count, one_line

_ARGUMENTS_READ = 2000


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def amount(number: int) -> str:
    if number < 1000:
        return str(number)
    return f"{number / 1000:.1f}k" if number < 999_950 else f"{number / 10**6:.1f}M"


def price(usage: Usage) -> str:
    """Empty if it is free or unknown."""
    return _dollars(usage.cost) if usage.cost else ""


def spent(usage: Usage) -> str:
    """In full, as the total of a job."""
    return f"{usage.tokens:,} tokens, {'cost unknown' if usage.cost is None else _dollars(usage.cost)}"


def _dollars(cost: float) -> str:
    return f"${cost:,.{2 if cost >= 1 else 4}f}"


def spending(usage: Usage) -> list[str]:
    return [part for part in (usage.tokens and f"{amount(usage.tokens)} tokens", price(usage)) if part]


def calls(number: int, errors: int) -> str:
    return count(number, "call") + (f" ({errors:,} failed)" if errors else "")


def spoken(status: str) -> str:
    return status.replace("_", " ")


def call_in_brief(started: events.CallStarted) -> str:
    """The tool and its first text argument, which is mostly the path, the command or the query."""
    subject = ""
    with suppress(ValueError, AttributeError):
        arguments = from_json(started.call.arguments[:_ARGUMENTS_READ], allow_partial="trailing-strings")
        subject = next((value for value in arguments.values() if isinstance(value, str)), "")
    return one_line(f"{started.call.name} {subject}", 100)
