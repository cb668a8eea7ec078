"""What is asked of every row."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from retinue import Task, UsageError
from retinue.frontends.rows.template import Template

_MAX_SCHEMA_BYTES = 2**20


@dataclass(frozen=True)
class Job:
    template: Template
    id_column: str | None
    agent: str | None
    schema: dict[str, Any] | None
    settings: tuple[object, ...]
    """Whatever else makes an earlier answer no answer to this job."""

    @property
    def wanted(self) -> list[str]:
        return [*self.template.names, *([self.id_column] if self.id_column else [])]

    @property
    def fingerprint(self) -> str:
        return digest(self.agent, self.schema, self.settings)

    def task(self, goal: str) -> Task:
        return Task(goal=goal, agent=self.agent, output_schema=self.schema)


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def read_schema(given: str) -> dict[str, Any]:
    """`given` is the schema itself, or the path of a file that holds it."""
    from jsonschema_rs import ValidationError, validator_for

    try:
        schema = json.loads(given if given.lstrip().startswith("{") else _read(Path(given)))
        if not isinstance(schema, dict):
            raise UsageError('--output-schema has to be a JSON object, such as {"type": "object", "properties": …}')
        validator_for(schema, offline=True)
    except OSError as error:
        raise UsageError(f"can't read the schema {given}: {error.strerror}; give a file, or the JSON itself") from None
    except ValidationError as error:
        place = ".".join(map(str, ["$", *error.instance_path]))
        raise UsageError(f"--output-schema is not a valid JSON Schema: {place}: {error.message}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--output-schema is not valid JSON: {error}") from None
    return schema


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        if len(content := file.read(_MAX_SCHEMA_BYTES + 1)) > _MAX_SCHEMA_BYTES:
            raise UsageError(f"{path}: over the limit of 1 MiB for a schema; check that this is the right file")
    return content
