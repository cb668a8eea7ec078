"""What a command has printed, in bounded memory: its start and its latest part."""

import codecs
import re
from collections import deque

_LATEST_CHARS = 1_000_000
_CONTROLS = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[\x00-\x08\x0b-\x1f\x7f]")


class Output:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._head = ""
        self._latest: deque[str] = deque()
        self._dropped = self._dropped_lines = self._reported = self._length = 0

    def add(self, data: bytes) -> None:
        """No bytes mark the end."""
        text = self._decoder.decode(data, final=not data)
        self._head += text[: self._limit - len(self._head)]
        self._latest.append(text)
        self._length += len(text)
        while self._length - self._dropped - len(self._latest[0]) >= max(_LATEST_CHARS, self._limit):
            oldest = self._latest.popleft()
            self._dropped += len(oldest)
            self._dropped_lines += oldest.count("\n")

    def news(self) -> str:
        """What has come since this was last asked."""
        start, self._reported = self._reported, self._length
        latest = "".join(self._latest)
        if start >= self._dropped:
            return self._fitted(latest[start - self._dropped :])
        return self._ends(self._head[start:], latest, self._length - start)

    def lines(self, offset: int | None, count: int) -> str:
        """Counted from 0. Without an offset, the last ones."""
        kept = "".join(self._latest).removesuffix("\n").split("\n") if self._length else []
        total = self._dropped_lines + len(kept)
        first = min(total, max(self._dropped_lines, total - count if offset is None else offset))
        shown = kept[first - self._dropped_lines :][:count]
        gone = f"; the first {self._dropped_lines} are no longer kept" if self._dropped_lines else ""
        text = self._fitted("\n".join(shown))
        return f"{text}\n[{len(shown)} of {total} lines, from offset {first}{gone}]".removeprefix("\n")

    def _fitted(self, text: str) -> str:
        return _plain(text) if len(text) <= self._limit else self._ends(text, text, len(text))

    def _ends(self, head: str, tail: str, length: int) -> str:
        head = head[: self._limit * 2 // 5]
        tail = tail[len(tail) - (self._limit - len(head)) :]
        return f"{_plain(head)}\n[… {length - len(head) - len(tail):,} characters left out …]\n{_plain(tail)}"


def _plain(text: str) -> str:
    return _CONTROLS.sub("", text.replace("\r\n", "\n").replace("\r", "\n"))
