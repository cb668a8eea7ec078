"""Runs in the sandbox: gives an `execute_code` script its `tools` module, and then runs it.

Each call is a line of JSON on an inherited socket, and so is each answer.
"""

import json
import linecache
import os
import sys
import threading
import traceback
import types
from collections.abc import Callable

_FILE_NAME = "<script>"


class ToolError(Exception):
    """The tool failed or was refused."""


class Tools(types.ModuleType):
    ToolError = ToolError

    def __init__(self, descriptor: int) -> None:
        super().__init__("tools")
        os.set_inheritable(descriptor, False)
        self._answers, self._calls = os.fdopen(descriptor, "rb"), os.fdopen(os.dup(descriptor), "wb")
        self._turn = threading.Lock()
        self._process = os.getpid()

    def __getattr__(self, name: str) -> Callable[..., str]:
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*unnamed: object, **arguments: object) -> str:
            if unnamed:
                raise TypeError(f"Give {name} its arguments by name.")
            if os.getpid() != self._process:
                raise ToolError("Only the script's own process can call tools. Use threads.")
            line = json.dumps({"name": name, "arguments": arguments}, default=os.fspath, allow_nan=False)
            with self._turn:
                self._calls.write(f"{line}\n".encode())
                self._calls.flush()
                answer = self._receive()
            if "error" in answer:
                raise ToolError(answer["error"])
            return answer["text"]

        return call

    def _receive(self) -> dict[str, str]:
        message: dict[str, str] = json.loads(self._answers.readline())
        return message


def main() -> None:
    tools = sys.modules["tools"] = Tools(int(sys.argv.pop()))
    source = tools._receive()["text"]
    linecache.cache[_FILE_NAME] = (len(source), None, source.splitlines(keepends=True), _FILE_NAME)
    script = sys.modules["__main__"] = types.ModuleType("__main__")
    sys.path.append(os.getcwd())  # noqa: PTH109
    try:
        exec(compile(source, _FILE_NAME, "exec"), vars(script))
    except Exception as error:
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if frame.filename != main.__code__.co_filename]
        sys.exit("".join(report.format()).rstrip())


if __name__ == "__main__":
    main()
