"""Reads YAML as people write it, and remembers the line of every key."""

import re
from pathlib import Path
from typing import Any

import yaml

from retinue.errors import ConfigError

MAX_BYTES = 4 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 500_000

# Under these keys a value is data for someone else, so YAML's own types apply.
_TYPED = frozenset({"extra_body", "arguments", "output_schema"})
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
# YAML takes a no-break space for a letter, so a key that is indented with one would be passed over as unknown.
_FALSE_SPACE = re.compile(r"(?:-|[\w.-]+:)?\xa0")

Location = tuple[str | int, ...]


class Document:
    """Scalars stay text, so `1.10`, `0755` and `no` reach a server as typed. The schema turns the rest into numbers."""

    def __init__(self, source: bytes, path: Path) -> None:
        self.path = path
        self._lines: dict[Location, int] = {}
        self._values = 0
        if len(source) > MAX_BYTES:
            raise ConfigError(f"{path}: over the limit of {MAX_BYTES >> 20} MiB; check that this is the right file")
        try:
            self._check_events(source)
            self._loader = yaml.CSafeLoader(source)
            root = self._loader.get_single_node()
            self.data = self._build(root, ()) if root else None
        except yaml.MarkedYAMLError as error:
            # The library's own message quotes the line, which may hold a key.
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            since = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
            advice = "indent with spaces, and put quotes round a value that holds any of : { } * # @"
            raise ConfigError(f"{path}:{line}: not valid YAML: {error.problem}{since}; {advice}") from None
        except yaml.YAMLError:
            raise ConfigError(f"{path}: not text that YAML can hold; save the file as UTF-8") from None

    def place(self, location: Location) -> str:
        """`file:line` of the value at `location`, or else of the nearest one that holds it."""
        while location and location not in self._lines:
            location = location[:-1]
        return f"{self.path}:{self._lines.get(location, 1)}"

    def _check_events(self, source: bytes) -> None:
        """The C composer recurses without a limit, so count the depth before it runs."""
        depth = 0
        for event in yaml.parse(source, yaml.CSafeLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise ConfigError(f"{self.path}: nested more than {MAX_DEPTH} levels deep; flatten it")
            if isinstance(event, yaml.ScalarEvent) and not event.style and _FALSE_SPACE.match(event.value):
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise ConfigError(f"{self.path}:{line}: a no-break space, as from a web page; retype its spaces")

    def _build(self, node: yaml.Node, location: Location) -> Any:
        self._lines.setdefault(location, node.start_mark.line + 1)
        self._values += 1
        if self._values > MAX_VALUES or len(location) > MAX_DEPTH:
            raise ConfigError(f"{self.path}: its aliases expand to too many values; remove those that repeat")
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*location, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self._build_mapping(node, location)
        if node.tag == _NULL:
            return None
        is_typed = not _TYPED.isdisjoint(location) and node.tag.endswith((":int", ":float", ":bool"))
        try:
            return self._loader.construct_object(node) if is_typed else node.value
        except (ValueError, LookupError):
            raise ConfigError(f"{self.place(location)}: not a valid {node.tag.split(':')[-1]}; quote it") from None

    def _build_mapping(self, node: yaml.MappingNode, location: Location) -> dict[str, Any]:
        built: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            here = f"{self.path}:{key.start_mark.line + 1}"
            if not isinstance(key, yaml.ScalarNode):
                raise ConfigError(f"{here}: a key must be plain text; put quotes round a value that starts with {{")
            if key.value in built:
                first = self._lines[(*location, key.value)]
                raise ConfigError(f"{here}: '{key.value}' is also set on line {first}; merge the two")
            self._lines[(*location, key.value)] = key.start_mark.line + 1
            item = self._build(value, (*location, key.value))
            if key.tag != _MERGE:
                built[key.value] = item
                continue
            for source in item if isinstance(item, list) else [item]:
                if not isinstance(source, dict):
                    raise ConfigError(f"{here}: `<<` takes a mapping or a list of them")
                merged = source | merged
        return merged | built
