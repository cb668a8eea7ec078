"""Checks JSON against the vendors' SDK types. Unlike the SDKs, it allows no unknown field and converts nothing."""

import collections.abc
import functools
import types
import typing

import pydantic
import typing_extensions


class ShapeError(AssertionError):
    pass


def check(value, shape, path="$"):
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if shape in (object, typing.Any):
        return
    if isinstance(shape, typing_extensions.TypeAliasType):
        check(value, shape.__value__, path)
    elif origin in (typing.Annotated, typing.Required, typing.NotRequired):
        check(value, arguments[0], path)
    elif origin in (typing.Union, types.UnionType):
        _check_union(value, arguments, path)
    elif origin is typing.Literal:
        _require(any(value == option and type(value) is type(option) for option in arguments), path, value)
    elif origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        _require(isinstance(value, list), path, value)
        for index, item in enumerate(value):
            check(item, arguments[0], f"{path}[{index}]")
    elif origin is dict:
        _require(isinstance(value, dict), path, value)
        for key, item in value.items():
            check(item, arguments[1], f"{path}.{key}")
    elif typing_extensions.is_typeddict(shape) or issubclass(shape, pydantic.BaseModel):
        _require(isinstance(value, dict), path, value)
        fields, required = _fields(shape)
        if wrong := (value.keys() - fields.keys()) | (required - value.keys()):
            raise ShapeError(f"{path}: {shape.__name__} has unknown or missing fields {sorted(wrong)}")
        for key, item in value.items():
            check(item, fields[key], f"{path}.{key}")
    else:
        _require(type(value) is shape or (shape is float and type(value) is int), path, value)


def _check_union(value, options, path):
    faults = []
    for option in options:
        try:
            return check(value, option, path)
        except ShapeError as fault:
            faults.append(str(fault))
    raise ShapeError(max(faults, key=lambda fault: fault.index(":")))


@functools.cache
def _fields(shape):
    if typing_extensions.is_typeddict(shape):
        hints = typing_extensions.get_type_hints(shape, include_extras=True)
        return hints, {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    if not shape.__pydantic_fields_complete__:
        shape.model_rebuild()
    fields = {field.alias or name: field for name, field in shape.model_fields.items()}
    return {k: f.annotation for k, f in fields.items()}, {k for k, f in fields.items() if f.is_required()}


def _require(condition, path, value):
    if not condition:
        raise ShapeError(f"{path}: {value!r:.80} does not fit")
