"""How the journal knows a service's runs. Their label holds what the service needs again after a restart."""

from dataclasses import dataclass
from urllib.parse import quote, unquote


@dataclass(frozen=True)
class Mark:
    attended: bool
    key: str = ""
    """The caller's idempotency key."""
    label: str = ""
    """The caller's own label."""

    def __str__(self) -> str:
        return f"serve:{'attended' if self.attended else 'unattended'}:{quote(self.key)}:{self.label}"


def read_mark(label: str | None) -> Mark | None:
    """None for a run that no service began."""
    match (label or "").split(":", 3):
        case ["serve", "attended" | "unattended" as kind, key, own]:
            return Mark(kind == "attended", unquote(key), own)
    return None
