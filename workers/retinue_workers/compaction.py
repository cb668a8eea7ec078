"""Keeps a long conversation inside the model's context window."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from retinue_protocol.conversation import Entry, Prompt, Reply, ToolResult, Usage
from retinue_workers.providers import NO_TOOLS, ModelError, Providers, Request

_FULL = 0.8
_KEPT = 0.3
_IMAGE_CHARS = 5000
_SUMMARY_HEAD = "[Earlier turns were removed to save space. This is your own summary of them.]\n"
_SUMMARISE = (
    "Below is the record of an agent's work so far. Write the notes that it needs to carry on without the record: "
    "what it was asked, what is done, what it found (with exact names, paths, numbers and result handles), "
    "and what is left. Write only the notes."
)

_Input = TypeVar("_Input", Prompt, ToolResult)


def _size(entry: Entry) -> int:
    if isinstance(entry, Reply):
        said = len(entry.text) + sum(len(call.name) + len(call.arguments) + 30 for call in entry.calls)
        return max(said, len(entry.native.content)) if entry.native else said
    return len(entry.text) + _IMAGE_CHARS * len(entry.images) + 10


def _is_summary(entry: Entry) -> bool:
    return isinstance(entry, Prompt) and entry.text.startswith(_SUMMARY_HEAD)


def is_compacted(history: Sequence[Entry]) -> bool:
    return any(map(_is_summary, history[1:2]))


def _fixed_size(request: Request) -> int:
    return len(request.system) + request.tools.size


def _plain_size(request: Request) -> int:
    """Without reasoning and images: a server may leave the one unread, and count few tokens for the other."""
    return _fixed_size(request) + sum(len(_line(entry)) for entry in request.history)


class Window:
    """Judges how full the context is. It counts characters, at the rate per token that the provider last showed."""

    def __init__(self) -> None:
        self._chars_per_token = 3.5
        self._ceiling = float("inf")
        self._counted = 0
        self._chars = 0
        self._just_compacted = False

    def capacity(self, request: Request) -> float:
        return min(self._ceiling, (request.endpoint.context_length or float("inf")) * self._chars_per_token)

    def is_full(self, request: Request) -> bool:
        # What is left after a compaction gets its try, since the estimate may be too careful.
        can_shrink = not self._just_compacted and any(isinstance(entry, Reply) for entry in request.history)
        return can_shrink and self._used(request) > _FULL * self.capacity(request)

    def overflowed(self, request: Request) -> None:
        self._ceiling = min(self.capacity(request), self._used(request)) * 0.7
        self._just_compacted = False

    def recount(self) -> None:
        self._counted = self._chars = 0

    def compacted(self) -> None:
        self.recount()
        self._just_compacted = True

    def measure(self, request: Request, usage: Usage) -> str | None:
        """Learn from the provider's count. Returns a warning if the server seems to have cut the prompt."""
        self._just_compacted = False
        if not usage.input_tokens:
            return None
        used = self._used(request)
        rate = used / usage.input_tokens
        self._chars_per_token = min(max(rate, 1.0), 6.0)
        # Servers cut a prompt down to their context size, and none has a context under 1,000 tokens.
        if rate > 10 and usage.input_tokens > 1000 and _plain_size(request) > 10 * usage.input_tokens:
            return (
                f"{request.endpoint.model} read far fewer tokens than it was sent, so its server "
                "probably cut the prompt. Raise the server's context size (OLLAMA_CONTEXT_LENGTH for Ollama), "
                "and set model.context_length to match"
            )
        return None

    def _used(self, request: Request) -> int:
        self._chars += sum(map(_size, request.history[self._counted :]))
        self._counted = len(request.history)
        return self._chars + _fixed_size(request)


async def compact(
    request: Request, window: Window, providers: Providers, show: Callable[[str], None]
) -> tuple[list[Entry], Usage]:
    """Return a shorter history: the goal, a summary of the middle, and the latest turns with their results."""
    history = request.history
    room = int(window.capacity(request)) - _fixed_size(request)
    if room <= _size(history[0]):
        raise ModelError(
            "rejected",
            "the goal and the tool schemas alone fill the model's context window; "
            "select fewer tools, shorten the goal, or use a model with a larger window",
        )
    kept = int((room - _size(history[0])) * _KEPT)
    cut = _cut(history, kept)
    middle, head, usage = history[1:cut], [history[0]], Usage()
    if middle:
        record = _record(history[:cut], int(window.capacity(request) * 0.6))
        summary, usage = await providers.complete(
            Request(request.endpoint, _SUMMARISE, [Prompt(text=record)], NO_TOOLS), show
        )
        # The request has been paid for, so an empty or refused summary is not worth another: the record stands in.
        notes = "" if summary.stop == "refused" else summary.text.strip()
        head.append(Prompt(text=_SUMMARY_HEAD + _clip(notes or record, kept // 2)))
        head += _latest_prompts(middle, kept * 3 // 4)
    window.compacted()
    return head + _fit(history[cut:], kept), usage


def _latest_prompts(entries: Sequence[Entry], room: int) -> list[Entry]:
    """In a conversation, the request being worked on is not the first one, nor always the very last."""
    prompts = [entry for entry in entries if isinstance(entry, Prompt) and not _is_summary(entry)]
    kept: list[Entry] = []
    for prompt in reversed(prompts):
        if _size(prompt) > room:
            # Half of what is left, so that a long report does not crowd out the request before it.
            prompt = _shortened(prompt, room // 2)
        if (room := room - _size(prompt)) < 0:
            break
        kept.append(prompt)
    return kept[::-1]


def _cut(history: Sequence[Entry], room: int) -> int:
    """Where the kept turns begin. Always at a reply, so that no call is parted from its result."""
    cut, most = len(history), room
    for index in range(len(history) - 1, 0, -1):
        room -= _size(history[index])
        if room < 0 and cut < len(history):
            break
        if isinstance(history[index], Reply):
            # Results can be cut to fit, but a reply can't: one that is too large goes into the summary.
            if _size(history[index]) > most:
                break
            cut = index
    return cut


def _fit(turns: Sequence[Entry], room: int) -> list[Entry]:
    """The last turn is kept however long its results are, so they may have to be cut."""
    if sum(map(_size, turns)) <= room:
        return list(turns)
    each = room // len(turns)
    return [_shortened(entry, each) if entry.role == "tool" and _size(entry) > each else entry for entry in turns]


def _shortened(entry: _Input, room: int) -> _Input:
    mark = f"\n[{len(entry.images)} images cut to fit the context window]" if entry.images else ""
    return entry.model_copy(update={"text": _clip(entry.text, room) + mark, "images": ()})


def _line(entry: Entry) -> str:
    calls = entry.calls if isinstance(entry, Reply) else ()
    return f"{entry.role}: {entry.text}" + "".join(f"\ncall {call.name} {call.arguments}" for call in calls)


def _record(entries: Sequence[Entry], room: int) -> str:
    lines = [_line(entry) for entry in entries]
    if len(whole := "\n\n".join(lines)) <= room:
        return whole
    # The first two hold the goal and any earlier summary, which stands for many turns.
    shares = [room // 6] * 2 + [max(room * 2 // 3 // len(lines), 200)] * len(lines)
    return _clip("\n\n".join(map(_clip, lines, shares)), room)


def _clip(text: str, room: int) -> str:
    if len(text) <= room:
        return text
    half = max(room // 2, 1)
    return f"{text[:half]}\n[{len(text) - 2 * half} characters cut to fit the context window]\n{text[-half:]}"
