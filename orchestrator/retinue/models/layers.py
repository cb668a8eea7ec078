"""Lays model settings over one another. What was written for one origin stays behind when the origin changes."""

from collections.abc import Iterator, Sequence
from typing import Any

from retinue.config.loading import Setup
from retinue.config.model import ModelConfig
from retinue.errors import ConfigError
from retinue.models.places import locate
from retinue.models.presets import PRESETS, SPELLINGS

Settings = dict[str, Any]

_KEY = {"api_key", "key_env"}
_PRIVATE = _KEY | {"extra_headers", "extra_body", "ssl_verify", "ssl_ca_cert"}
_OF_THE_MODEL = {"context_length", "max_tokens", "price"}
_PORTABLE = {"model", "reasoning_effort", "request_timeout_seconds", "max_retries"}


def merge(layers: Sequence[ModelConfig], setup: Setup) -> Settings:
    settings: Settings = {}
    for layer in layers:
        for override in _overrides(layer, setup):
            settings = _inherited(settings, override, setup) | override
    return settings


def _overrides(layer: ModelConfig, setup: Setup) -> Iterator[Settings]:
    """A provider's entry is a layer of its own, under the one that names it, which may give another address."""
    given = _given(layer)
    # Only a plain `model` section uses `name` for the model. An agent's name is its own.
    if layer.name and type(layer) is ModelConfig:
        given.setdefault("model", layer.name)
    name = _plain(setup.variables.expand(given.pop("provider", "")).removeprefix("custom:"))
    if name not in ("", "auto"):
        given["provider"] = SPELLINGS.get(name, name)
        entries = {entry.name or "": entry for entry in setup.config.custom_providers} | setup.config.providers
        if entry := {_plain(key): entry for key, entry in entries.items()}.get(name):
            if given["provider"] not in (*PRESETS, "scripted"):
                given["provider"] = f"custom:{name}"
            own = {"provider": given["provider"]} | _given(entry)
            given["provider"] = own["provider"]
            yield own
    yield given


def _given(layer: ModelConfig) -> Settings:
    return {key: getattr(layer, key) for key in layer.model_fields_set & ModelConfig.model_fields.keys() - {"name"}}


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "-")


def _inherited(base: Settings, override: Settings, setup: Setup) -> Settings:
    if not base or not override:
        return base
    kept = set(base)
    if override.keys() & _KEY:
        kept -= _KEY
    if "model" in base and override.get("model", base["model"]) != base["model"]:
        kept -= _OF_THE_MODEL
    # Plain `custom` means whatever `base_url` says. Any other provider has an address of its own.
    is_switch = override.get("provider", "custom") not in ("custom", base.get("provider"))
    if is_switch:
        kept.discard("base_url")
    before = _origin(base, setup)
    if before != _origin({key: base[key] for key in kept} | override, setup):
        kept = kept & _PORTABLE if before else kept - _PRIVATE
        # Another provider has other models. A new address alone may well serve the same one.
        if is_switch and "provider" in base:
            kept.discard("model")
    return {key: base[key] for key in kept}


def _origin(settings: Settings, setup: Setup) -> object:
    """None while the settings name no place. An address that can't be read stands for itself."""
    if settings.get("provider") == "scripted" and "base_url" not in settings:
        return "scripted"
    try:
        return locate(settings, setup).origin
    except ConfigError:
        return settings.get("base_url")
