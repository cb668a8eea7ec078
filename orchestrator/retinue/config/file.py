"""The config file, for the commands that set it up."""

import fcntl
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from retinue.config import editing, loading
from retinue.config.document import Document
from retinue.config.keys import unused_keys
from retinue.config.schema import Config
from retinue.config.variables import Variables
from retinue.errors import ConfigError, UsageError, suggestion
from retinue.models.layers import merge
from retinue.models.places import locate

_MAY_HOLD_A_SECRET = ("'env'", "'args'", "url'", "'api", "headers'", "key'", "secret'", "cert'")
# What follows one of these is the name of the real program.
_RUNNER = re.compile(r"npx|uvx|bunx|pipx|node|deno|python[\d.]*")
_BEFORE_THE_NAME = ("-y", "--yes", "-m", "run")


class ConfigFile:
    """Changes are checked as they are made, and reach the disk only with `save`."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = loading.config_path(path)
        self._private = False
        self._variables: dict[str, str] = {}
        source = self._source = loading.read(self.path, missing_ok=True)
        self.data: dict[str, Any] = Document(source, self.path).data or {}
        if not isinstance(self.data, dict):
            loading.parse(source, self.path)
        try:
            text = source.decode("utf-8-sig")
        except UnicodeError:
            raise ConfigError(f"{self.path}: only a UTF-8 file can be edited; save it as UTF-8") from None
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = text.replace("\r\n", "\n").replace("\r", "\n")

    def has(self, *path: str) -> bool:
        found: Any = self.data
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found not in (None, "", {})

    def add(self, path: tuple[str, ...], value: Any) -> None:
        if self.has(*path):
            raise UsageError(f"{self.path} already has {'.'.join(path)}; remove it first, or edit the file")
        loading.validate(editing.nested(path, value), lambda _: "the new entry")
        if not isinstance(self.data.get(path[0]) or {}, dict):
            loading.parse(self._text.encode(), self.path)  # to say what is wrong there
        self._change(editing.add_entry(self._text, path, value), path, present=True)
        self._private |= any(word in repr(value).lower() for word in _MAY_HOLD_A_SECRET)

    def add_model(self, settings: dict[str, str]) -> None:
        """Refuses one that leads to no address. Its key may come later."""
        self.add(("model",), settings)
        config = loading.parse(self._text.encode(), self.path)
        variables = Variables(loading.read_dotenv(self.path.with_name(".env")), Path.cwd())
        setup = loading.Setup(config, variables, self.path.parent, Path.cwd(), self.path)
        if (merged := merge([config.model], setup)).get("provider") != "scripted":
            locate(merged, setup)

    def remove_server(self, name: str) -> None:
        servers = self.data.get("mcp_servers")
        known = list(servers) if isinstance(servers, dict) else []
        if name not in known:
            raise UsageError(f"{self.path} has no server '{name}'{suggestion(name, known)}")
        self._change(editing.remove_entry(self._text, "mcp_servers", name), ("mcp_servers", name), present=False)

    def append(self, text: str) -> None:
        self._text += text

    def add_variable(self, name: str, value: str) -> bool:
        """For the .env beside the config. One that is already there is kept, and the answer is then False."""
        if is_new := name not in loading.read_dotenv(self.path.with_name(".env")):
            self._variables[name] = value
        return is_new

    def servers(self) -> list[tuple[str, bool, str]]:
        """Each server's name, whether it is enabled, and its address with nothing in it that could be secret."""
        config = loading.parse(self._text.encode(), self.path)
        return [
            (key, server.enabled, _address(server.url, server.command, server.args))
            for key, server in config.mcp_servers.items()
        ]

    def unused_keys(self) -> list[str]:
        return list(unused_keys(loading.parse(self._text.encode(), self.path), Config.reshape(self.data)))

    def save(self) -> None:
        with _writing(self.path):
            if loading.read(self.path, missing_ok=True) != self._source:
                raise ConfigError(f"{self.path} was changed meanwhile, and is left as it is; run the command again")
            content = self._text.replace("\n", self._newline).encode()
            _replace(self.path, content, private=self._private)
            self._source = content
            if self._variables:
                dotenv = self.path.with_name(".env")
                lines = "".join(f"{name}='{_escaped(value)}'\n" for name, value in self._variables.items())
                old = loading.read(dotenv, missing_ok=True)
                _replace(dotenv, (old.rstrip(b"\n") + b"\n" if old else b"") + lines.encode(), private=True)

    def _change(self, text: str, path: tuple[str, ...], *, present: bool) -> None:
        """Anchors and aliases can defeat an edit of the text, so check that it changed this entry and no other."""
        before = self.data
        try:
            self.data = Document(text.encode(), self.path).data or {}
        except ConfigError:
            self.data = {"": None}
        if self.has(*path) != present or _without(self.data, path) != _without(before, path):
            self.data = before
            raise ConfigError(
                f"{self.path}: can't change {'.'.join(path)} without changing more; edit the file by hand"
            )
        self._text = text


def _without(data: Any, path: tuple[str, ...]) -> Any:
    rest = {key: value for key, value in (data or {}).items() if key != path[0]}
    return (rest, _without((data or {}).get(path[0]), path[1:])) if path[1:] else rest


def _address(url: str | None, command: str | None, arguments: tuple[str, ...]) -> str:
    """A key can be anywhere in a URL's path or among the arguments, so they are left out."""
    if url:
        found = re.match(r"(\w+://)?(?:[^/?#]*@)?([^/?#]*)(.*)", url, re.DOTALL)
        assert found
        return f"{found[1] or ''}{found[2]}{'/…' if found[3] else ''}"
    program, *rest = [*((command or "").split() or [""]), *(a for a in arguments if a not in _BEFORE_THE_NAME)]
    if rest and _RUNNER.fullmatch(Path(program).name) and re.fullmatch(r"[\w@./~][\w@./~-]*", rest[0]):
        program = f"{program} {rest.pop(0)}"
    return f"{program} …" if rest else program


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace("'", "\\'")


def _replace(path: Path, content: bytes, *, private: bool) -> None:
    path = path.resolve()
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        if path.exists() and not private:
            os.fchmod(descriptor, path.stat().st_mode & 0o777)
    Path(draft).replace(path)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    """One command at a time. The lock is on the folder, since the file is replaced."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
    except OSError as error:
        raise ConfigError(f"can't write {path}: {error.strerror}; check its folder's permissions") from None
