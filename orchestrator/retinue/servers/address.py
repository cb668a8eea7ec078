"""A server's entry with its variables filled in: what to start, or where to connect."""

import hashlib
import os
import re
import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from retinue.config.loading import Setup
from retinue.config.server import OAuth, ServerConfig
from retinue.errors import ConfigError
from retinue.processes.launcher import base_environment

OpenUrl = Callable[[str], Awaitable[object]]


@dataclass(frozen=True)
class SignIn:
    """Leave to open a browser. Only a person's own command gives it: a run never stops to wait for one."""

    open_url: OpenUrl | None = None


@dataclass(frozen=True, repr=False)
class Address:
    roots: tuple[Path, ...]
    command: tuple[str, ...] = ()
    environment: dict[str, str] = field(default_factory=dict)
    cwd: Path = Path("/")
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    oauth: OAuth | None = None
    sign_in: SignIn | None = None
    tokens: Path = Path("/")
    """The folder of its sign-in."""
    verify: bool | str = True
    certificate: tuple[str, ...] = ()
    """The client's certificate, then its key and the key's password if they are separate."""
    fingerprint: str = ""
    """Changes whenever the entry may mean another server."""

    @property
    def instance(self) -> str:
        return digest(self.fingerprint, str(self.cwd))


def address_of(key: str, config: ServerConfig, setup: Setup, workspace: Path, sign_in: SignIn | None) -> Address:
    """This looks at the disk, so it runs in a thread."""
    return _remote(key, config, setup, workspace, sign_in) if config.url else _local(config, setup, workspace)


def _local(config: ServerConfig, setup: Setup, workspace: Path) -> Address:
    variables = setup.variables
    own = {name: variables.expand(value) for name, value in config.env.items()}
    arguments = [variables.expand(argument) for argument in config.args]
    variables.note_pairs(own.items())
    variables.note_arguments(arguments)
    environment = base_environment(variables.values) | own
    cwd = _path(config.cwd or ".", setup, workspace)
    if not cwd.is_dir():
        raise ConfigError(f"its folder {cwd} does not exist; correct `cwd`")
    name = variables.expand(config.command or "")
    command = shutil.which(_path(name, setup, cwd) if os.sep in name else name, path=environment.get("PATH"))
    if command is None:
        word, *rest = name.split() or [""]
        advice = "put its arguments under `args`" if rest else "install it, or give its full path as `command`"
        raise ConfigError(f"the command '{word}{' …' if rest else ''}' was not found; {advice}")
    # Roots replace the folders that a file server was started with, so those folders are its roots.
    folders = [folder for argument in arguments for folder in _folders_in(argument, cwd)]
    return Address(
        _roots(config, setup, workspace, folders or [cwd]),
        (command, *arguments),
        environment,
        cwd,
        fingerprint=digest(name, arguments, own),
    )


def _remote(key: str, config: ServerConfig, setup: Setup, workspace: Path, sign_in: SignIn | None) -> Address:
    variables = setup.variables
    url = variables.expand(config.url or "").strip()
    headers = {name: variables.expand(value).strip() for name, value in config.headers.items()}
    variables.note_pairs([("", url), *headers.items()])
    if not re.fullmatch(r"https?://[^\s/]\S*", url):
        raise ConfigError("its `url` has to start with http:// or https://, and can't hold a space")
    if not all(text.isascii() and text.isprintable() for text in (*headers, *headers.values())):
        raise ConfigError("one of its headers holds a line break or a non-ASCII character; retype it")
    tokens = setup.home / "mcp-tokens" / digest(key, url)
    oauth = None
    has_key = any(name.lower() == "authorization" for name in headers)
    if sign_in or config.auth == "oauth" or (tokens.is_dir() and not has_key):
        texts = {name: variables.expand(value) for name, value in config.oauth if isinstance(value, str)}
        oauth = config.oauth.model_copy(update=texts)
        variables.note_secret(oauth.client_secret or "")
    given = (config.client_cert,) if isinstance(config.client_cert, str) else config.client_cert or ()
    parts = (*given, config.client_key) if config.client_key else given
    certificate = (*(str(_path(part, setup, workspace)) for part in parts[:2]), *map(variables.expand, parts[2:3]))
    verify = config.ssl_verify
    return Address(
        _roots(config, setup, workspace, []),
        url=url,
        headers=headers,
        oauth=oauth,
        sign_in=sign_in,
        tokens=tokens,
        verify=str(_path(verify, setup, workspace)) if isinstance(verify, str) else verify,
        certificate=certificate,
        fingerprint=digest(url, headers),
    )


def _folders_in(argument: str, cwd: Path) -> list[Path]:
    """The argument itself, or else those in `--dir=FOLDER` or in a line for a shell."""
    for words in ([argument], re.split(r"""[\s=,;"']+""", argument)):
        if found := [path for word in words if word and os.path.isdir(path := _inside(cwd, word))]:  # noqa: PTH112
            return found
    return []


def _roots(config: ServerConfig, setup: Setup, workspace: Path, usual: list[Path]) -> tuple[Path, ...]:
    return tuple(usual if config.roots is None else (_path(root, setup, workspace) for root in config.roots))


def _path(text: str, setup: Setup, base: Path) -> Path:
    return _inside(base, setup.variables.expand(text))


def _inside(base: Path, text: str) -> Path:
    # Unlike Path's, this expanduser leaves an unknown ~name as it is.
    return Path(os.path.normpath(base / os.path.expanduser(text)))  # noqa: PTH111


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:24]
