"""A file's bytes as text to show and to edit. Bytes that an edit does not touch stay as they were."""

import codecs
import io
import re
from array import array
from bisect import bisect_left
from difflib import get_close_matches
from itertools import islice
from unicodedata import normalize

from retinue_protocol.arguments import ToolError
from retinue_workers.tools.disk import check_size

_LINE_NUMBER = re.compile(r"^ *\d+\|", re.MULTILINE)
_MOST_COMPARED = 50_000
_MOST_QUOTED = 30
_WIDEST_QUOTE = 300


def check_is_text(data: bytes, label: str) -> None:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise ToolError(f"{label} is UTF-16 or UTF-32, and only UTF-8 can be read or changed. Use iconv on it.")
    if b"\0" in data:
        raise ToolError(f"{label} is a binary file of {len(data):,} bytes, not text")


def page(data: bytes, first: int, limit: int, room: int) -> str:
    """Numbered lines, in about `room` characters, and a note on whatever is left out."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if not data:
        return "[The file is empty.]"
    total = data.count(b"\n") + (not data.endswith(b"\n"))
    if first > total:
        raise ToolError(f"offset {first} is past the end: the last line is {total}")
    rows: list[str] = []
    for number, line in enumerate(islice(io.BytesIO(data), first - 1, min(first - 1 + limit, total)), first):
        row = f"{number}|" + line.decode(errors="replace").removesuffix("\n").removesuffix("\r")
        if len(row) > room:
            if not rows:
                rows.append(f"{row[:room]}[… {len(row) - room:,} more characters in this line]")
            break
        rows.append(row)
        room -= len(row) + 1
    if (last := first + len(rows) - 1) < total:
        rows.append(f"[Lines {first}-{last} of {total}. Go on with offset={last + 1}.]")
    if not _is_utf8(data):
        rows.append("[The file is not UTF-8: \ufffd stands for other bytes. patch keeps those outside old_string.]")
    return "\n".join(rows)


def rewritten(old: bytes, content: str) -> bytes:
    """New content in the manner of the old: a model sees neither a byte order mark nor carriage returns."""
    new = _encoded(content, old)
    if b"\r" not in new and old.count(b"\r\n") * 2 > old.count(b"\n"):
        new = new.replace(b"\n", b"\r\n")
    return codecs.BOM_UTF8 + new.removeprefix(codecs.BOM_UTF8) if old.startswith(codecs.BOM_UTF8) else new


def patched(data: bytes, old_string: str, new_string: str, everywhere: bool) -> tuple[bytes, int, int]:
    """The new bytes, how many places changed, and the line of the first. LF and CRLF match each other."""
    flat, old, new = (_flat(each) for each in (data, old_string.encode(), _encoded(new_string, data)))
    if not old:
        raise ToolError(
            "old_string is empty. To add text, include the line next to it; to make a file, use write_file."
        )
    if old == new:
        raise ToolError("old_string and new_string are the same")
    if (first := flat.find(old)) < 0:
        raise ToolError(f"old_string was not found. {_why_not(flat, old, new)}")
    if not everywhere and flat.find(old, first + 1) >= 0:
        raise ToolError(
            f"old_string matches more than once, at lines {_lines_of(flat, old)}. "
            "Include more of the text around it, or set replace_all."
        )
    check_size(len(flat) + flat.count(old) * (len(new) - len(old)))
    crlf = array("I", (match.start() - n for n, match in enumerate(re.finditer(b"\r\n", data))))
    new_with_crlf = new.replace(b"\n", b"\r\n")
    result, done, count, start, line_end = bytearray(), 0, 0, first, -1
    while start >= 0:
        end = start + len(old)
        real_start = start + bisect_left(crlf, start)
        # New lines end as the line that they go into does, or as the one before if that has no end.
        if line_end < real_start:
            line_end = found if (found := data.find(b"\n", real_start)) >= 0 else len(data)
            model = found if found >= 0 else data.rfind(b"\n")
            replacement = new_with_crlf if data.endswith(b"\r\n", 0, model + 1) else new
        result += data[done:real_start] + replacement
        done, count, start = end + bisect_left(crlf, end), count + 1, flat.find(old, end)
    return bytes(result + data[done:]), count, flat.count(b"\n", 0, first) + 1


def _flat(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n")


def _is_utf8(data: bytes) -> bool:
    return data.isascii() or data.decode(errors="ignore").encode() == data


def _encoded(text: str, file: bytes) -> bytes:
    if not text.isascii() and not _is_utf8(file):
        raise ToolError("the file is not UTF-8, so only ASCII can be put in it safely. Convert it with iconv first.")
    return text.encode()


def _lines_of(flat: bytes, old: bytes) -> str:
    lines: list[str] = []
    at = -1
    while len(lines) < 10 and (at := flat.find(old, at + 1)) >= 0:
        lines.append(str(flat.count(b"\n", 0, at) + 1))
    return ", ".join(lines) + (", …" if flat.find(old, at + 1) >= 0 and len(lines) == 10 else "")


def _why_not(flat: bytes, old: bytes, new: bytes) -> str:
    if not flat:
        return "The file is empty; use write_file."
    text, wanted = flat.decode("utf-8-sig", errors="replace"), old.decode()
    if _LINE_NUMBER.match(wanted) and _LINE_NUMBER.sub("", wanted) in text:
        return "Leave out the line numbers that read_file puts before each line."
    if "\ufffd" in wanted and wanted in text:
        return "The file is not UTF-8, and \ufffd can't match its bytes. Patch the text on either side."
    if old in flat.replace(b"\r", b"\n"):
        return "The file's lines end with a carriage return alone. Write \\r for each line break in both strings."
    if old.translate(None, b" \t\r\n") in flat.translate(None, b" \t\r\n"):
        reason = "It differs from the file only in whitespace."
    elif not (text + wanted).isascii() and normalize("NFKC", wanted) in normalize("NFKC", text):
        reason = "It differs only in characters that look alike, such as a no-break space or a combining accent."
    elif new.strip() and new in flat:
        reason = "new_string is there, so the change may have been made already."
    else:
        reason = "It has to match exactly."
    if nearest := _nearest(text.split("\n", _MOST_COMPARED)[:_MOST_COMPARED], wanted.strip("\n").split("\n")):
        return f"{reason} The nearest text is:\n{nearest}"
    return f"{reason} Nothing like it was seen; read the file again."


def _nearest(lines: list[str], wanted: list[str]) -> str:
    """The lines around the best likeness of the longest line that was wanted."""
    wanted = [line.strip()[:_WIDEST_QUOTE] for line in wanted[:_MOST_QUOTED]]
    bare = [line.strip()[:_WIDEST_QUOTE] for line in lines]
    anchor = max(wanted, key=len)
    if anchor in bare:
        likeness = [anchor]
    else:
        # difflib is slow, so it sees only the lines with the most words in common.
        words = set(re.findall(r"\w+", anchor))
        likely = sorted(bare, key=lambda line: -len(words.intersection(re.findall(r"\w+", line))))
        likeness = get_close_matches(anchor, likely[:100], n=1)
    if not likeness:
        return ""
    above = wanted.index(anchor)
    starts = (max(n - above, 0) for n, line in enumerate(bare) if line == likeness[0])
    start = max(starts, key=lambda n: sum(map(str.__eq__, wanted, bare[n : n + len(wanted)])))
    quoted = enumerate(lines[start : start + len(wanted)], start + 1)
    return "\n".join(f"{number}|{line[:_WIDEST_QUOTE]}" for number, line in quoted)
