"""Works out who serves a model and at what address. Everything that decides where a key goes asks here."""

from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from retinue.config.loading import Setup
from retinue.errors import ConfigError, suggestion
from retinue.models.presets import PRESETS, SPELLINGS, Preset

Origin = tuple[str, str, int]

_VENDORS = {name: preset for name, preset in PRESETS.items() if preset.key_variables}


class Place(NamedTuple):
    provider: str
    url: str

    @property
    def preset(self) -> Preset:
        return PRESETS.get(self.provider, PRESETS["custom"])

    @property
    def origin(self) -> Origin:
        return origin_of(self.url)

    @property
    def is_vendors_own(self) -> bool:
        return self.provider in _VENDORS and self.origin == origin_of(self.preset.base_url)


def locate(settings: Mapping[str, Any], setup: Setup) -> Place:
    """An address decides. Failing that the provider's name does, and then the model's."""
    named = settings.get("provider")
    if url := setup.variables.expand(settings.get("base_url") or "").strip():
        origin = origin_of(url)
        vendor = next((name for name, preset in _VENDORS.items() if origin_of(preset.base_url) == origin), None)
        return Place(vendor or ("azure" if origin[1].endswith(".azure.com") else named or "custom"), url)
    model = setup.variables.expand(settings.get("model") or "")
    provider = named or _vendor_of(model, setup, has_own_key="api_key" in settings or "key_env" in settings)
    if provider not in PRESETS and not provider.startswith("custom:"):
        known = [*PRESETS, "scripted", *setup.config.providers]
        hint = suggestion(provider, known) or f"; give its base_url, or use one of {', '.join(known)}"
        raise ConfigError(f"unknown provider '{provider}'{hint}")
    if not (url := home_url(PRESETS.get(provider, PRESETS["custom"]), setup)):
        raise ConfigError(f"the provider '{provider}' needs an address; pass --base-url, or set model.base_url")
    return Place(provider, url)


def home_url(preset: Preset, setup: Setup) -> str:
    """The one address that the key in a vendor's usual variable is for."""
    return setup.variables.values.get(preset.url_variable, "").strip() or preset.base_url


def origin_of(url: str) -> Origin:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        pass
    raise ConfigError("the model's base_url is not an http:// or https:// URL; write it like http://127.0.0.1:8080/v1")


def _vendor_of(model: str, setup: Setup, *, has_own_key: bool) -> str:
    values = setup.variables.values
    with_key = [name for name, preset in _VENDORS.items() if any(map(values.get, preset.key_variables))]
    by_name = [name for name, preset in _VENDORS.items() if preset.models and preset.models.match(model)]
    # "anthropic/claude-…" is OpenRouter's name for a model, and Hermes's at the vendor itself as well.
    maker = model.partition("/")[0]
    usable = [name for name in (*by_name, SPELLINGS.get(maker, maker)) if name in with_key]
    # A vendor's variables that point elsewhere lead to a gateway, which may serve anybody's models.
    gateways = [name for name in with_key if values.get(_VENDORS[name].url_variable)]
    # That some vendor's variable is set says nothing of whose a key in the config is.
    for candidates in (usable[:1], by_name[:1]) if has_own_key else (usable[:1], gateways, by_name[:1], with_key):
        if model and len(candidates) == 1:
            return candidates[0]
    raise ConfigError(f"can't tell who serves the model '{model}'; pass --provider or --base-url")
