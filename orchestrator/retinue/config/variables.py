"""`${VAR}` in the config, and keeping what is secret out of messages."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from retinue.errors import ConfigError

_REFERENCE = re.compile(r"\$\$\{|\$\{(?:env:)?([A-Za-z_]\w*|/)(?::-([^}]*))?\}")
_SECRET_NAME = re.compile(
    r"(key|token|secret|passw(or)?d|pass|credentials?|authorization|auth|cookie|signature|(?<![a-z])(pat|sig))(?![a-z])"
    r"(?![_-](file|path|dir|url|name|id|type|mode|user|sock))",
    re.IGNORECASE,
)
_URL = re.compile(r"[a-z][\w+.-]*://\S+", re.IGNORECASE)
# Anything shorter is a placeholder such as "none", and hiding it would garble ordinary text.
_SHORTEST = 8


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


class Variables:
    """The process's environment under the `.env` file's, and every secret that has been read from either."""

    def __init__(self, dotenv: Mapping[str, str], workspace: Path) -> None:
        self.dotenv = dotenv
        editors = {
            "userHome": str(Path.home()),
            "workspaceFolder": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "pathSeparator": os.sep,
            "/": os.sep,
        }
        self.values: Mapping[str, str] = {**editors, **os.environ, **dotenv}
        # Threads add to these while others read them, so each change and each reading is one operation.
        self._secrets: set[str] = set()
        self._expanded: dict[str, str] = {}
        self.note_pairs(dotenv.items())

    def expand(self, text: str) -> str:
        return _REFERENCE.sub(self._value, text)

    def _value(self, reference: re.Match[str]) -> str:
        name, default = reference.groups()
        if name is None:  # as in Compose, `$${` is a literal `${`
            return "${"
        value = self.values.get(name)
        if not value and default is not None:
            return str(default)
        if value is None:
            raise ConfigError(f"the variable {name} is not set; export it, or put it in the .env beside the config")
        self.note_pairs([(name, value)])
        # A folder in a message helps more than it can give away.
        if len(value) >= _SHORTEST and not value.startswith(os.sep):
            self._expanded[value] = f"${{{name}}}"
        return value

    def note_secret(self, value: str) -> None:
        # "Bearer abc": the token alone may be echoed, too.
        self._secrets.update([secret for secret in (value, value.rpartition(" ")[2]) if len(secret) >= _SHORTEST])

    def note_pairs(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Note the secrets among headers, variables or options: by their names, or by their place in a URL."""
        for name, value in pairs:
            if is_secret_name(name):
                self.note_secret(value)
            for url in _URL.findall(value):
                self._note_url(url)

    def note_arguments(self, arguments: Sequence[str]) -> None:
        self.note_pairs(
            (flag if flag.startswith("-") else "", value)
            for flag, value in zip(["", *arguments], arguments, strict=False)
        )
        self.note_pairs(
            (pair[0], pair[1].strip()) for text in arguments if len(pair := re.split("[=:]", text, maxsplit=1)) == 2
        )

    def _note_url(self, url: str) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            return
        self.note_secret(parts.password or "")
        self.note_secret(unquote(parts.password or ""))
        self.note_pairs((name, value) for name, value in parse_qsl(parts.query) if is_secret_name(name))

    def hide(self, text: str) -> str:
        """For what tools and models wrote, which must otherwise stay as it is."""
        return self._replace(text, {})

    def hide_all(self, text: str) -> str:
        """For errors, where any variable's value may as well be shown by its name."""
        return self._replace(text, self._expanded)

    def _replace(self, text: str, references: dict[str, str]) -> str:
        """The longest first: one that is a part of another would leave the rest of that one in view."""
        for value in sorted(self._secrets.union(references), key=len, reverse=True):
            text = text.replace(value, references.get(value, "[redacted]"))
        return text
