"""The arguments of a built-in tool. One class gives the tool its description, its schema and its validation."""

import inspect
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema, from_json, to_json


class ToolError(Exception):
    """A call failed in a way that the model should hear of, and can do something about."""


def faults_of(error: ValidationError) -> str:
    faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ") for fault in error.errors()[:10])
    return "; ".join(faults).replace("Value error, ", "")


def unquoted(value: Any) -> Any:
    """Models often send a list or an object as a string of JSON."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError):
            return from_json(value)
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value := unquoted(value), str) else value


Texts = Annotated[list[str], BeforeValidator(_listed)]


class _Plain(GenerateJsonSchema):
    """Every token of a schema is paid for on every turn, so it leaves out what tells the model nothing."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        plain = self.generate_inner(schema["schema"])
        return plain | {"default": schema["default"]} if schema.get("default") else plain

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        return {
            key: value for key, value in super().model_schema(schema).items() if key not in ("title", "description")
        }


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, data: Any) -> Any:
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    @classmethod
    def parse(cls, arguments: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            raise ToolError(faults_of(error)) from None

    @classmethod
    def purpose(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    @cache
    def parameters(cls) -> str:
        """A JSON Schema, as text."""
        schema = cls.model_json_schema(schema_generator=_Plain)
        return to_json(_inline(schema, schema.pop("$defs", {}))).decode()


def _inline(node: Any, definitions: dict[str, Any]) -> Any:
    """Small models, and some servers' grammars, do not follow references."""
    if not isinstance(node, dict):
        return node
    target = definitions[node["$ref"].rpartition("/")[2]] if "$ref" in node else {}
    return {key: _inline(value, definitions) for key, value in (target | node).items() if key != "$ref"}
