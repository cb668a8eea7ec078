"""docs/config.md against the models."""

import re
from pathlib import Path
from typing import get_args, get_origin

import yaml

from retinue.config.model import ModelConfig
from retinue.config.schema import Config
from retinue.config.section import Section

PAGE = (Path(__file__).parents[2] / "docs" / "config.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| `([\w.]+)` \|(.*?)\|(.*)\|$", PAGE, re.MULTILINE)
ON_THEIR_OWN_PAGES = ("serve", "cron")


def section_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(section_in, get_args(annotation))), None)


def keys_of(section, prefix=""):
    """Each key as the page writes it, with its default and its other spellings."""
    for name, field in section.model_fields.items():
        if section is not ModelConfig and issubclass(section, ModelConfig) and name in ModelConfig.model_fields:
            continue
        if (key := prefix + name) in ON_THEIR_OWN_PAGES:
            yield key, (None, set())
            continue
        key += ".NAME" if get_origin(field.annotation) is dict and not prefix else ""
        inner = section_in(field.annotation)
        if inner in (None, ModelConfig):
            default = None if field.default_factory or field.is_required() or field.default == "" else field.default
            aliases = {alias for alias, meant in section.aliases.items() if meant == name}
            yield key, (list(default) if isinstance(default, tuple) else default, aliases)
        else:
            yield from keys_of(inner, f"{key}.".replace("mcp_servers.NAME", "SERVER"))


def test_the_reference_has_every_key_and_no_other_with_its_true_default_and_spellings():
    documented = {
        key: (yaml.safe_load(default.strip(" `")), set(re.findall(r"`(\w+)`", meaning.partition("Also ")[2])))
        for key, default, meaning in ROWS
    }
    assert len(documented) == len(ROWS)
    assert documented == dict([*keys_of(Config), *keys_of(ModelConfig, "MODEL.")])
