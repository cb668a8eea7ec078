"""Chat Completions messages for a server whose template insists that the user and the assistant take turns."""

from retinue_workers.providers.wire import Json

# Some servers refuse an assistant message that is empty, and with it every later request.
NOTHING = "…"


def alternating(messages: list[Json]) -> list[Json]:
    """Join prompts that follow one another, and let the assistant speak between a result and a prompt."""
    joined = messages[:1]
    for message in messages[1:]:
        match joined[-1]["role"], message["role"]:
            case "user", "user":
                message = {"role": "user", "content": _joined(joined.pop()["content"], message["content"])}
            case "tool", "user":
                joined.append({"role": "assistant", "content": NOTHING})
        joined.append(message)
    return joined


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return _parts(first) + _parts(second)


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
