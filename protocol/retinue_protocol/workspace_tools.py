"""The tools that run in a worker. The orchestrator offers these schemas, and the worker validates with them."""

from typing import Literal

from pydantic import Field

from retinue_protocol.arguments import Arguments, Texts


class ReadFile(Arguments):
    """Read a text file, a page at a time, as `number|line`. Also shows PNG, JPEG, GIF and WebP images."""

    path: str
    offset: int = Field(default=1, ge=1, description="The first line.")
    limit: int = Field(default=2000, ge=1, description="How many lines.")


class WriteFile(Arguments):
    """Create a file, or replace all of one that you have read. Makes missing folders."""

    path: str
    content: str


class Patch(Arguments):
    """Replace text in a file. `old_string` has to match exactly, and only once unless `replace_all` is set."""

    path: str
    old_string: str
    new_string: str
    replace_all: bool = False


class SearchFiles(Arguments):
    """Search files' contents by regular expression, or find files by glob. Skips what git ignores."""

    pattern: str
    target: Literal["content", "files"] = "content"
    path: str = "."
    file_glob: str | None = Field(default=None, description="Search only such files, as in *.py.")
    limit: int = Field(default=50, ge=1)
    offset: int = Field(default=0, ge=0)
    output_mode: Literal["content", "files_only", "count"] = "content"
    context: int = Field(default=0, ge=0, description="Lines to show around each match.")
    order: Literal["discovery", "modified"] = "discovery"


class Terminal(Arguments):
    """Run a shell command in a sandbox: it can write only in the workspace and $TMPDIR, and has no outside network.
    Each call is a new shell with no input, and what it starts ends with it."""

    command: str
    background: bool = Field(default=False, description="Return a session_id for process_manage at once.")
    timeout: float | None = Field(default=None, gt=0, description="Seconds; at most 600 unless in the background.")
    workdir: str | None = None
    outside_sandbox: bool = Field(
        default=False, description="Needs the user's approval. Only if the sandbox stops you."
    )


class ProcessManage(Arguments):
    """Manage your background commands. They end when you do."""

    action: Literal["list", "poll", "log", "wait", "kill", "write", "submit", "close"] = Field(
        description="write sends `data` to its input, submit adds a line break, close ends its input."
    )
    session_id: str | None = None
    data: str = ""
    timeout: float | None = Field(default=None, gt=0, description="Seconds, for wait.")
    offset: int | None = Field(default=None, ge=0, description="The first line, for log.")
    limit: int = Field(default=200, ge=1, description="How many lines, for log.")


class WebSearch(Arguments):
    """Search the web. Returns titles, addresses and excerpts."""

    query: str
    limit: int = Field(default=5, ge=1, le=100)


class WebExtract(Arguments):
    """Fetch public web pages as Markdown."""

    urls: Texts = Field(min_length=1, max_length=5)
    char_limit: int | None = Field(default=None, ge=2000, description="For each page.")


class ExecuteCode(Arguments):
    """Run a Python script in the sandbox, and get what it prints. It can call your other tools as functions:
    `from tools import read_file` and then `read_file(path="a.txt")`, which returns what you would see, line numbers
    and all, or raises `tools.ToolError`. Use it for loops and bulk work."""

    code: str


BY_NAME: dict[str, type[Arguments]] = {
    "read_file": ReadFile,
    "write_file": WriteFile,
    "patch": Patch,
    "search_files": SearchFiles,
    "terminal": Terminal,
    "process_manage": ProcessManage,
    "web_search": WebSearch,
    "web_extract": WebExtract,
    "execute_code": ExecuteCode,
}
