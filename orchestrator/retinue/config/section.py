"""What all parts of the config share: Hermes's other keys are passed over, and a near miss of ours is an error."""

from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

# A guard or a limit in the wrong place, as after a slip of the indent, must not be passed over.
_PLACES = {
    **dict.fromkeys(("approvals", "budget", "mcp_servers"), "at the top level, with no indent"),
    **dict.fromkeys(("max_cost", "max_requests", "max_seconds", "max_tasks"), "under `budget`"),
    **dict.fromkeys(("allow", "ask", "deny"), "under `approvals`"),
    **dict.fromkeys(("include", "exclude"), "under a server's `tools`"),
    "blocked_tools": "under `delegation` or a named agent",
    "disabled_toolsets": "under `agent`",
}


class KeyFault(ValueError):
    """A fault in one key of a section, so that the message can point at that key's line."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, hide_input_in_errors=True, coerce_numbers_to_str=True)

    aliases: ClassVar[Mapping[str, str]] = {}
    """Other spellings of our keys. Where several are given, ours wins, and then the first listed."""
    passed_over: ClassVar[tuple[str, ...]] = ()
    """Hermes's keys that would otherwise be taken for typing mistakes."""
    nullable: ClassVar[tuple[str, ...]] = ()
    """Keys where an empty value has a meaning of its own. Elsewhere it is the same as no key."""
    is_closed: ClassVar[bool] = False
    """Hermes has no other keys here, so any unknown one is a mistake."""

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        data = cls.reshape(data)
        if not isinstance(data, Mapping):
            return data
        ours = [*cls.model_fields, *cls.aliases]
        for key in map(str, data):
            if key in ours or key in cls.passed_over:
                continue
            if key in _PLACES:
                raise KeyFault(key, f"it has no effect here; it goes {_PLACES[key]}")
            if meant := _near_miss(key, ours):
                raise KeyFault(key, f"unknown key; did you mean '{meant}'?")
            if cls.is_closed:
                raise KeyFault(key, f"unknown key; the keys here are: {', '.join(cls.model_fields)}")
        given = {key: value for key, value in data.items() if value not in (None, "") or key in cls.nullable}
        for alias, key in cls.aliases.items():
            if alias in given:
                given.setdefault(key, given.pop(alias))
        return given

    @classmethod
    def reshape(cls, data: Any) -> Any:
        """Turn a section's short or older forms into its usual one."""
        return data


def _near_miss(key: str, ours: list[str]) -> str | None:
    typed = key.lower().replace("-", "_")
    likeness, meant = max(
        (1.0 if sorted(typed) == sorted(known) else SequenceMatcher(None, typed, known).ratio(), known)
        for known in ours
    )
    return meant if likeness >= 0.85 else None


def split_names(value: Any) -> Any:
    """`a, b` and `[a, b]` mean the same wherever a list of names is written."""
    entries = [value] if isinstance(value, str) else value
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, str) for entry in entries):
        return value
    return tuple(name for entry in entries for part in entry.split(",") if (name := part.strip()))


def _no_limit(value: Any) -> Any:
    return None if str(value).lower() in ("", "0", "0.0", "-1", "none", "unlimited", "inf") else value


def _without_nulls(value: Any) -> Any:
    return {key: item for key, item in value.items() if item is not None} if isinstance(value, Mapping) else value


Names = Annotated[tuple[str, ...], BeforeValidator(split_names)]
NO_LIMIT = BeforeValidator(_no_limit)
WITHOUT_NULLS = BeforeValidator(_without_nulls)
