"""search_files, on ripgrep. One pass finds and counts; then only the files on the page are opened for their lines."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL
from typing import BinaryIO

import anyio
import anyio.to_thread

from retinue_protocol.arguments import ToolError
from retinue_protocol.workspace import Outcome, Workspace
from retinue_protocol.workspace_tools import SearchFiles
from retinue_workers.tools.bench import Bench
from retinue_workers.tools.disk import reach
from retinue_workers.tools.paths import hidden, own, shown, to_read
from retinue_workers.tools.protection import trusted_program

_SECONDS = 60
_WIDEST_LINE = 500
_MOST_CONTEXT = 50
_MOST_RESULTS = 2000
_NO_LINES = "Nothing was found. Binary files and what git ignores are skipped, unless `path` names them."
_NO_FILES = "No file was found. The pattern is a glob, such as *.py. What git ignores is skipped, unless it is `path`."
_COUNT = re.compile(rb"([^\0]+)\0(\d+)\r?\n")
_LINE = re.compile(r"^(\d+)([:-])(.*?)\r?$", re.MULTILINE)


async def search_files(arguments: SearchFiles, bench: Bench, approved: bool) -> Outcome:
    if "\0" in arguments.pattern + (arguments.file_glob or ""):
        raise ToolError("a pattern can't hold a NUL character")
    with anyio.move_on_after(_SECONDS):
        search = await anyio.to_thread.run_sync(_prepare, arguments, bench.workspace, approved)
        return Outcome(text=await search.report())
    raise ToolError(f"the search took over {_SECONDS} s; narrow it with path or file_glob")


@dataclass(frozen=True)
class _Search:
    arguments: SearchFiles
    workspace: Workspace
    program: str
    path: Path
    folder: Path
    ignoring: list[str]

    async def report(self) -> str:
        arguments = self.arguments
        found = await anyio.to_thread.run_sync(self._visible, await self._find())
        by_line = arguments.target == arguments.output_mode == "content"
        total, unit = (sum(found.values()), "matching lines") if by_line else (len(found), "files")
        if not total:
            return _NO_FILES if arguments.target == "files" else _NO_LINES
        if arguments.offset >= total:
            raise ToolError(f"offset {arguments.offset} is past the end: there are {total} {unit}")
        limit = min(arguments.limit, _MOST_RESULTS)
        if by_line:
            results = await self._lines(found, limit)
        else:
            counted = arguments.target == "content" and arguments.output_mode == "count"
            page = list(found)[arguments.offset : arguments.offset + limit]
            results = [shown(self.workspace, Path(path)) + (f":{found[path]}" if counted else "") for path in page]
        room = self.workspace.output_chars
        kept = [result for result in results if (room := room - len(result) - 1) >= 0] or results[:1]
        if (last := arguments.offset + len(kept)) < total:
            kept.append(f"[{arguments.offset + 1}-{last} of {total} {unit}. Go on with offset={last}.]")
        return "\n".join(kept)

    async def _find(self) -> dict[bytes, int]:
        """Each file, and how many of its lines match."""
        pattern, file_glob = self.arguments.pattern, self.arguments.file_glob
        only = self._globs(file_glob) if file_glob else []
        if self.arguments.target == "files":
            is_glob = re.search(r"[*?\[{/]", pattern)
            names = await self._names(*self._globs(pattern) if is_glob else [f"--iglob=*{pattern}*"])
            found = dict.fromkeys(names & await self._names(*only) if only else names, 1)
        else:
            counts = await self._walk(*only, "--count", "--with-filename", "--crlf", f"--regexp={pattern}")
            found = {name: int(count) for name, count in _COUNT.findall(counts)}
        if only or self.arguments.target == "files":
            # To ripgrep, a glob overrides the ignore files.
            return {name: found[name] for name in await self._names() if name in found}
        return found

    def _globs(self, given: str) -> list[str]:
        """Each way that it may be meant: as a list, from the workspace or from `path`, with brackets as they stand."""
        globs = [given, *(() if "{" in given or "[" in given else filter(None, map(str.strip, given.split(","))))]
        for glob in tuple(globs):
            if "/" in glob and (whole := own(self.workspace, Path(self.workspace.root, glob))) != self.folder:
                globs += [f"/{whole.relative_to(self.folder)}"] if whole.is_relative_to(self.folder) else []
        globs += [glob.replace("[", "\\[") for glob in globs if "\\" not in glob]
        return [f"--glob={glob[1:] if glob.startswith('./') else glob}" for glob in dict.fromkeys(globs)]

    def _visible(self, found: dict[bytes, int]) -> dict[str, int]:
        fence, folder = hidden(self.workspace), str(self.folder).rstrip("/")
        paths = {folder + os.fsdecode(name[1:]): count for name, count in found.items()}
        # To get this far with a hidden path, the search had a person's leave.
        names = sorted(paths if fence.holds(self.path) else (path for path in paths if not fence.holds(path)))
        if self.arguments.order == "modified":
            names.sort(key=_modified, reverse=True)
        return {name: paths[name] for name in names}

    async def _lines(self, found: dict[str, int], limit: int) -> list[str]:
        results: list[str] = []
        skip = self.arguments.offset
        for path, count in found.items():
            if skip < count:
                results += await self._lines_in(Path(path), skip, limit - len(results))
                if len(results) >= limit or sum(map(len, results)) > self.workspace.output_chars:
                    break
            skip = max(skip - count, 0)
        return results

    async def _lines_in(self, path: Path, skip: int, limit: int) -> list[str]:
        """Each match, with the context that no earlier one has shown."""
        context, label = min(self.arguments.context, _MOST_CONTEXT), shown(self.workspace, path)
        options = [f"--max-count={skip + limit}", f"--context={context}", f"--max-columns={_WIDEST_LINE}"]
        options += ["--max-columns-preview", "--line-number", "--text", "--crlf", f"--regexp={self.arguments.pattern}"]
        try:
            file = await anyio.to_thread.run_sync(self._open, path)
        except ToolError as error:
            # A sibling may have removed it since the first pass.
            return [f"[{error}]"]
        with file:
            output = await self._run(*options, "-", stdin=file)
        rows = {int(n): (mark, line) for n, mark, line in _LINE.findall(output.decode(errors="replace"))}
        matches = [number for number, (mark, _) in rows.items() if mark == ":"]
        results, done = [], matches[skip - 1] if 0 < skip <= len(matches) else 0
        for index, number in enumerate(matches[skip : skip + limit], skip):
            last = min([number + context, *(following - 1 for following in matches[index + 1 : index + 2])])
            numbers = (n for n in range(max(number - context, done + 1), last + 1) if n in rows)
            results.append("\n".join(f"{label}{rows[n][0]}{n}{rows[n][0]}{rows[n][1]}" for n in numbers))
            done = last
        return results

    def _open(self, path: Path) -> BinaryIO:
        with reach(self.workspace, path) as entry:
            return entry.open()

    async def _names(self, *options: str) -> set[bytes]:
        return set((await self._walk(*options, "--files")).split(b"\0")[:-1])

    async def _walk(self, *options: str) -> bytes:
        start = "./" if self.path == self.folder else f"./{self.path.name}"
        return await self._run(*options, *self.ignoring, "--hidden", "--glob=!.git", "--null", start)

    async def _run(self, *options: str, stdin: BinaryIO | int = DEVNULL) -> bytes:
        # --no-messages: a complaint about a file that can't be opened would give its name away.
        command = [self.program, "--no-config", "--no-messages", *options]
        try:
            done = await anyio.run_process(command, stdin=stdin, cwd=self.folder, check=False)
        except OSError as error:
            raise ToolError(f"can't run ripgrep: {error.strerror}") from None
        # Its advice is about options that the model can't give.
        complaint = done.stderr.decode(errors="replace").partition("\nConsider enabling")[0].strip()
        if done.returncode < 0 or (done.returncode > 1 and complaint and "No files were searched" not in complaint):
            raise ToolError(complaint[:2000] or f"ripgrep was killed by signal {-done.returncode}")
        return done.stdout


def _prepare(arguments: SearchFiles, workspace: Workspace, approved: bool) -> _Search:
    path = to_read(workspace, arguments.path, approved)
    try:
        path.stat()
    except OSError as error:
        raise ToolError(f"{shown(workspace, path)}: {error.strerror}") from None
    if not path.is_dir() and not path.is_file():
        raise ToolError(f"{shown(workspace, path)} is not a regular file")
    if not (program := trusted_program("rg", workspace)):
        raise ToolError("ripgrep (rg) is not installed outside the workspace")
    folder = path if path.is_dir() else path.parent
    return _Search(arguments, workspace, program, path, folder, _ignoring(workspace, folder))


def _ignoring(workspace: Workspace, folder: Path) -> list[str]:
    # A folder such as .venv ignores all of itself, yet whoever names it wants it searched.
    with suppress(ToolError), reach(workspace, folder / ".gitignore") as entry:
        if str(folder) != workspace.root and b"*" in entry.read().splitlines():
            return ["--no-ignore-vcs"]
    # Inside a repository this option would also bring in the .gitignore files above it.
    return [] if any((above / ".git").exists() for above in (folder, *folder.parents)) else ["--no-require-git"]


def _modified(path: str) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return 0
