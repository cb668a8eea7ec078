"""read_file, write_file and patch."""

import base64
import hashlib
import re
from contextlib import suppress

import anyio.to_thread

from retinue_protocol.arguments import ToolError
from retinue_protocol.conversation import Image
from retinue_protocol.workspace import Outcome
from retinue_protocol.workspace_tools import Patch, ReadFile, WriteFile
from retinue_workers.tools import text
from retinue_workers.tools.bench import Bench
from retinue_workers.tools.disk import Entry, check_size, reach
from retinue_workers.tools.paths import to_read, to_write

# By signature, since a provider rejects the whole conversation over an image that is not of its stated type.
_IMAGE = re.compile(rb"(?P<png>\x89PNG\r\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)", re.S)
# As base64 this is 5 MB, the most that some providers take.
_LARGEST_IMAGE = 3_750_000
_LARGEST_DIFF = 200_000


async def read_file(arguments: ReadFile, bench: Bench, approved: bool) -> Outcome:
    return await anyio.to_thread.run_sync(_read, arguments, bench, approved)


async def write_file(arguments: WriteFile, bench: Bench, approved: bool) -> Outcome:
    return await anyio.to_thread.run_sync(_write, arguments, bench, approved)


async def patch(arguments: Patch, bench: Bench, approved: bool) -> Outcome:
    return await anyio.to_thread.run_sync(_patch, arguments, bench, approved)


def _read(arguments: ReadFile, bench: Bench, approved: bool) -> Outcome:
    with reach(bench.workspace, to_read(bench.workspace, arguments.path, approved)) as entry:
        data = entry.read()
    seen = {str(entry.path): _digest(data)}
    if (kind := _IMAGE.match(data)) and b"\0" in data:
        if len(data) > _LARGEST_IMAGE:
            raise ToolError(f"{entry.label} has {len(data):,} bytes; scale it down to {_LARGEST_IMAGE:,} or fewer")
        image = Image(media_type=f"image/{kind.lastgroup}", data=base64.b64encode(data).decode())
        return Outcome(text=f"{entry.label} is an image of {len(data):,} bytes.", images=(image,), seen=seen)
    text.check_is_text(data, entry.label)
    return Outcome(text=text.page(data, arguments.offset, arguments.limit, bench.workspace.output_chars), seen=seen)


def _write(arguments: WriteFile, bench: Bench, approved: bool) -> Outcome:
    if arguments.path.endswith("/"):
        raise ToolError(f"{arguments.path} names a folder. Give a file's path; its folders are made as needed.")
    with reach(bench.workspace, to_write(bench, arguments.path, approved), make_folders=True) as entry:
        entry.lock()
        old = None
        with suppress(FileNotFoundError):
            old = entry.read()
        if old:
            text.check_is_text(old, entry.label)
            if str(entry.path) not in bench.seen:
                raise ToolError(f"{entry.label} exists and you have not read it. Read it first; nothing was written.")
            _check_is_fresh(entry, old, bench)
        new = text.rewritten(old or b"", arguments.content)
        report = f"{'Created' if old is None else 'Replaced'} {entry.label}: {len(new):,} bytes."
        # A file that needed approval may hold credentials, and this goes into the journal.
        before = None if approved or len(old or b"") > _LARGEST_DIFF else (old or b"").decode("utf-8-sig", "replace")
        return _save(entry, new, bench, report, before)


def _patch(arguments: Patch, bench: Bench, approved: bool) -> Outcome:
    with reach(bench.workspace, to_write(bench, arguments.path, approved)) as entry:
        entry.lock()
        old = entry.read()
        text.check_is_text(old, entry.label)
        _check_is_fresh(entry, old, bench)
        new, count, line = text.patched(old, arguments.old_string, arguments.new_string, arguments.replace_all)
        where = f"at line {line}" if count == 1 else f"in {count} places, from line {line}"
        return _save(entry, new, bench, f"Patched {entry.label} {where}.")


def _check_is_fresh(entry: Entry, data: bytes, bench: Bench) -> None:
    if (seen := bench.seen.get(str(entry.path))) and seen != _digest(data):
        raise ToolError(
            f"{entry.label} has changed since you read it: another task, a command or the user wrote to it. "
            "Read it again and redo your change; nothing was written."
        )


def _save(entry: Entry, data: bytes, bench: Bench, report: str, before: str | None = None) -> Outcome:
    check_size(len(data))
    entry.replace(data)
    seen = {str(entry.path): _digest(data)}
    # Now, under the lock: the task's next edit of this file may be waiting for it already.
    bench.seen.update(seen)
    return Outcome(text=report, changed=(str(entry.path),), before=before, seen=seen)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
