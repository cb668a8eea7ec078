"""The demo's MCP server. It only reads, and only below its working directory."""

import heapq
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

from retinue.cli.text import count

_MAX_FILES = 20_000
_MAX_FILES_READ = 2000
_MAX_BYTES_READ = 200_000
_SHOWN = 5
_SKIPPED = ("node_modules", "__pycache__", "venv", "target", "dist")
_NOTE = re.compile(rb"\b(?:TODO|FIXME)\b")


def _walk() -> Iterator[tuple[str, os.stat_result]]:
    for folder, folders, names in os.walk("."):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED)
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith(".")):
            try:
                if stat.S_ISREG((facts := path.lstat()).st_mode):
                    yield str(path), facts
            except OSError:
                continue


def _files() -> list[tuple[str, os.stat_result]]:
    return list(islice(_walk(), _MAX_FILES))


def _section(title: str, lines: list[str]) -> str:
    text = "\n  ".join([title, *(lines or ["(none)"])])
    return os.fsencode(text).decode(errors="replace")


def file_types() -> str:
    """Count the folder's files by their extension."""
    kinds = Counter(Path(path).suffix.lower() or "no extension" for path, _ in _files())
    total = f"the first {_MAX_FILES:,}" if kinds.total() == _MAX_FILES else f"{kinds.total():,}"
    return _section(f"Kinds of file, among {total}:", [f"{n:>9,}  {kind}" for kind, n in kinds.most_common(_SHOWN)])


def largest_files() -> str:
    """List the folder's largest files."""
    largest = heapq.nlargest(_SHOWN, _files(), key=lambda file: file[1].st_size)
    return _section("Largest files, in bytes:", [f"{facts.st_size:>9,}  {path}" for path, facts in largest])


def recent_files() -> str:
    """List the files that changed last."""
    newest = heapq.nlargest(_SHOWN, _files(), key=lambda file: file[1].st_mtime)
    lines = [f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(facts.st_mtime))}  {path}" for path, facts in newest]
    return _section("Changed last:", lines)


def open_notes() -> str:
    """Count TODO and FIXME notes in the folder's smaller files."""
    notes = Counter[str]()
    small = [path for path, facts in _files() if facts.st_size <= _MAX_BYTES_READ][:_MAX_FILES_READ]
    for path in small:
        try:
            notes[path] = len(_NOTE.findall(Path(path).read_bytes()))
        except OSError:
            continue
    lines = [f"{n:>9,}  {path}" for path, n in notes.most_common(_SHOWN) if n]
    return _section(f"TODO and FIXME notes: {notes.total():,} in the {count(len(small), 'file')} read:", lines)


if __name__ == "__main__":
    server = MCPServer("folder")
    for tool in (file_types, largest_files, recent_files, open_notes):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True))
    server.run()
