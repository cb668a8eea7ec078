"""Finds and reads the config, and says where it is wrong."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from retinue.config.document import MAX_BYTES, Document, Location
from retinue.config.schema import Config
from retinue.config.section import KeyFault
from retinue.config.variables import Variables
from retinue.errors import ConfigError
from retinue.toolsets.names import check_custom_toolsets

ConfigSource = str | os.PathLike[str] | Mapping[str, Any] | None

_PLAINER = {
    "dict_type": "should be a mapping of `key: value` lines",
    "model_type": "should be a mapping of `key: value` lines",
    "tuple_type": "should be a list, such as [a, b]",
    "bool_parsing": "should be true or false",
    "bool_type": "should be true or false",
    "int_parsing": "should be a whole number",
    "float_parsing": "should be a number",
    "string_type": "should be text; put quotes round it",
}


class Setup(NamedTuple):
    """A config with its surroundings."""

    config: Config
    variables: Variables
    home: Path
    workspace: Path
    path: Path | None


def default_home() -> Path:
    return Path(os.environ.get("RETINUE_HOME") or "~/.retinue").expanduser().absolute()


def config_path(given: str | os.PathLike[str] | None, home: Path | None = None) -> Path:
    """Never one found in the working directory: a config can launch commands."""
    return Path(given).expanduser().absolute() if given else (home or default_home()) / "config.yaml"


def load(source: ConfigSource, *, home: Path | None = None, workspace: Path | None = None) -> Setup:
    home, workspace = home or default_home(), workspace or Path.cwd()
    if isinstance(source, Mapping):
        return Setup(validate(source, lambda _: "config"), Variables({}, workspace), home, workspace, None)
    path = config_path(source, home)
    config = parse(read(path, missing_ok=not source), path)
    return Setup(config, Variables(read_dotenv(path.with_name(".env")), workspace), home, workspace, path)


def read(path: Path, *, missing_ok: bool = False) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        if missing_ok and isinstance(error, FileNotFoundError):
            return b""
        raise ConfigError(f"can't read {path}: {error.strerror}; check the path and its permissions") from None


def parse(source: bytes, path: Path) -> Config:
    document = Document(source, path)
    if path.suffix == ".json" and isinstance(document.data, dict) and "mcpServers" in document.data:
        raise ConfigError(f"{path} is another MCP host's file; bring its servers over with `retinue import FILE`")
    return validate(document.data or {}, document.place)


def validate(data: object, place: Callable[[Location], str]) -> Config:
    try:
        config = Config.model_validate(data)
    except ValidationError as error:
        raise ConfigError(describe(error, place)) from None
    try:
        check_custom_toolsets(config)
    except KeyFault as fault:
        raise ConfigError(f"{place(('custom_toolsets', fault.key))}: custom_toolsets.{fault.key}: {fault}") from None
    return config


def describe(error: ValidationError, place: Callable[[Location], str]) -> str:
    return "\n".join(_describe(detail, place) for detail in error.errors()[:10])


def _describe(detail: ErrorDetails, place: Callable[[Location], str]) -> str:
    location, cause = detail["loc"], detail.get("ctx", {}).get("error")
    if isinstance(cause, KeyFault):
        location = (*location, cause.key)
    message = str(cause) if cause else _PLAINER.get(detail["type"], detail["msg"].removeprefix("Input "))
    return f"{place(location)}: {'.'.join(map(str, location)) or 'the top level'}: {message}"


def read_dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv.parser import parse_stream

    try:
        with path.open(encoding="utf-8-sig") as file:
            bindings = list(parse_stream(file))
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8; save it as UTF-8"
        raise ConfigError(f"can't read {path}: {cause}") from None
    for binding in bindings:
        if binding.error:
            # A binding starts at the blank lines before it.
            text = binding.original.string
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            raise ConfigError(f"{path}:{line}: not of the form NAME=value; check its quotes")
    return {binding.key: binding.value for binding in bindings if binding.key and binding.value is not None}
