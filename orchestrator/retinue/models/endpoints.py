"""Resolves URL, key and model as one unit, so that a key never follows to another origin."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from retinue.config.loading import Setup
from retinue.config.model import ModelConfig
from retinue.errors import ConfigError, suggestion
from retinue.models.presets import PRESETS, SPELLINGS, Preset
from retinue.processes.launcher import network_variables
from retinue_protocol.endpoint import Api, Endpoint

Fields = dict[str, Any]

_OF_THE_MODEL = ("context_length", "max_tokens", "price")
_OF_NO_PROVIDER = ("model", "reasoning_effort", "request_timeout_seconds", "max_retries")
_APIS: dict[str, Api] = {
    "chat_completions": "chat_completions",
    "responses": "responses",
    "codex_responses": "responses",
    "anthropic_messages": "anthropic_messages",
}
_NO_MODEL = """no model is set up. The shortest way is a vendor's key and -m:
  export ANTHROPIC_API_KEY=...   # or OPENAI_, OPENROUTER_, GEMINI_ or DEEPSEEK_API_KEY
  retinue -m claude-sonnet-5 -z "Say hello"
For a local server, add --base-url http://127.0.0.1:8080/v1. `retinue init` writes the choice to {path},
and `retinue demo` needs no model at all."""


def resolve(layers: Sequence[ModelConfig], setup: Setup) -> tuple[Endpoint, ModelConfig]:
    """Each layer overrides those before it. Returns the endpoint, and the settings that it came from."""
    fields: Fields = {}
    for layer in layers:
        fields = _overlay(fields, _given(layer, setup), setup)
    if fields.get("provider") == "scripted":
        config = ModelConfig.model_construct(**fields)
        if not config.script:
            raise ConfigError("the scripted provider needs `model.script`; see docs/models.md")
        return Endpoint(
            api="scripted", provider="scripted", model="scripted", script=to_json(config.script).decode()
        ), config
    if not fields.get("model"):
        if provider := fields.get("provider"):
            raise ConfigError(f"no model is named for the provider '{provider}'; pass -m MODEL, or set model.default")
        raise ConfigError(_NO_MODEL.format(path=setup.path or "the config"))
    config = ModelConfig.model_construct(**fields)
    return _endpoint(config, setup), config


def _given(layer: ModelConfig, setup: Setup) -> Fields:
    given = {key: getattr(layer, key) for key in layer.model_fields_set & ModelConfig.model_fields.keys()}
    if name := given.pop("name", None):
        given.setdefault("model", name)
    if provider := setup.variables.expand(given.pop("provider", "")).removeprefix("auto"):
        given = _provider_fields(provider, setup) | given
    return given


def _provider_fields(provider: str, setup: Setup) -> Fields:
    entries = {entry.name or "": entry for entry in setup.config.custom_providers} | setup.config.providers
    named = {_plain(name): entry for name, entry in entries.items()}
    name = _plain(provider.removeprefix("custom:"))
    known = SPELLINGS.get(name, name)
    is_built_in = known in PRESETS or known == "scripted"
    if entry := named.get(name):
        fields = {key: getattr(entry, key) for key in entry.model_fields_set - {"name"}}
        return {"provider": known if is_built_in else f"custom:{name}"} | fields
    return {"provider": known}


def _plain(name: str) -> str:
    return name.strip().lower().replace(" ", "-")


def _overlay(base: Fields, override: Fields, setup: Setup) -> Fields:
    if override.get("model", base.get("model")) != base.get("model"):
        base = {key: value for key, value in base.items() if key not in _OF_THE_MODEL or "model" not in base}
    if override.keys() & {"api_key", "key_env"}:
        base = {key: value for key, value in base.items() if key not in ("api_key", "key_env")}
    if _moves(base, override, setup):
        # Another provider has other models. A new address alone may well serve the same one.
        kept = _OF_NO_PROVIDER[1:] if "provider" in override and "provider" in base else _OF_NO_PROVIDER
        base = {key: value for key, value in base.items() if key in kept}
    return base | override


def _moves(base: Fields, override: Fields, setup: Setup) -> bool:
    """Whether the override may lead to another origin than the one that the base's key and headers are for."""
    if not base:
        return False
    if "provider" in override and "base_url" not in override and override["provider"] == base.get("provider"):
        return False
    if not override.keys() & {"provider", "base_url"}:
        # With no address, the model's name picks the vendor.
        return not base.keys() & {"provider", "base_url"} and _vendor(base) != _vendor(base | override)
    return _address(base, setup) != _address(override, setup)


def _vendor(fields: Fields) -> str | None:
    model = fields.get("model") or ""
    return next((name for name, preset in PRESETS.items() if preset.models and preset.models.match(model)), None)


def _address(fields: Fields, setup: Setup) -> object:
    preset = PRESETS.get(fields.get("provider") or _vendor(fields) or "")
    try:
        url = setup.variables.expand(fields.get("base_url") or "") or (preset and _home_url(preset, setup))
        return _origin(url) if url else object()
    except ConfigError:
        return object()


def _home_url(preset: Preset, setup: Setup) -> str:
    return setup.variables.values.get(preset.url_variable) or preset.base_url


def _origin(url: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        pass
    raise ConfigError("the model's base_url is not an http:// or https:// URL; write it like http://127.0.0.1:8080/v1")


def _endpoint(config: ModelConfig, setup: Setup) -> Endpoint:
    variables = setup.variables
    model = variables.expand(config.model or "")
    url = variables.expand(config.base_url or "")
    provider = _provider(config.provider, model, url, setup)
    preset = PRESETS.get(provider, PRESETS["custom"])
    url = url or _home_url(preset, setup)
    if not url:
        raise ConfigError(f"the provider '{provider}' needs an address; pass --base-url, or set model.base_url")
    api = _api(config, preset, url)
    key = _key(config, preset, url, setup)
    headers = {name.lower(): variables.expand(value).strip() for name, value in config.extra_headers.items()}
    variables.note_secret(key)
    variables.note_pairs([("", url), *headers.items()])
    if not all(text.isascii() and text.isprintable() for text in (key, *headers, *headers.values())):
        raise ConfigError(
            "the model's key or one of its headers holds a line break or a non-ASCII character; retype it"
        )
    verify = config.ssl_ca_cert or config.ssl_verify
    return Endpoint(
        api=api,
        provider=provider,
        model=model.removeprefix(f"{preset.priced_as}/") if provider != "openrouter" else model,
        base_url=_api_root(url, api),
        api_key=key,
        headers=headers,
        extra_body=_expanded(config.extra_body, setup),
        max_tokens=config.max_tokens,
        reasoning_effort=config.reasoning_effort or (setup.config.agent.reasoning_effort if preset.models else None),
        context_length=config.context_length,
        stall_seconds=config.request_timeout_seconds,
        verify=str(Path(variables.expand(verify)).expanduser().absolute()) if isinstance(verify, str) else verify,
        environment=network_variables(variables.dotenv),
    )


def _provider(named: str | None, model: str, url: str, setup: Setup) -> str:
    vendors = {name: preset for name, preset in PRESETS.items() if preset.key_variables}
    if url:
        origin = _origin(url)
        by_address = next((name for name, preset in vendors.items() if _origin(preset.base_url) == origin), None)
        return by_address or ("azure" if origin[1].endswith(".azure.com") else named or "custom")
    if named:
        if named in PRESETS or named.startswith("custom:"):
            return named
        known = [*PRESETS, "scripted", *setup.config.providers]
        hint = suggestion(named, known) or f"; give its base_url, or use one of {', '.join(known)}"
        raise ConfigError(f"unknown provider '{named}'{hint}")
    with_key = [name for name, preset in vendors.items() if any(map(setup.variables.values.get, preset.key_variables))]
    # "anthropic/claude-…" is OpenRouter's name for a model, and Hermes's at the vendor itself as well.
    maker = SPELLINGS.get(model.partition("/")[0], model.partition("/")[0])
    if "openrouter" not in with_key and maker in with_key:
        return maker
    if vendor := _vendor({"model": model}) or (with_key[0] if len(with_key) == 1 else None):
        return vendor
    raise ConfigError(f"can't tell who serves the model '{model}'; pass --provider or --base-url")


def _api(config: ModelConfig, preset: Preset, url: str) -> Api:
    if config.api_mode:
        if config.api_mode not in _APIS:
            raise ConfigError(f"api_mode '{config.api_mode}' is not supported; use one of {', '.join(_APIS)}")
        return _APIS[config.api_mode]
    if urlsplit(url).path.rstrip("/").endswith("/anthropic"):
        return "anthropic_messages"
    # What stands in for OpenAI at another address is sure to speak only the older API.
    return "chat_completions" if preset.api == "responses" and _origin(url) != _origin(preset.base_url) else preset.api


def _api_root(url: str, api: Api) -> str:
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    for pasted in ("/chat/completions", "/responses", "/messages"):
        path = path.removesuffix(pasted)
    if api == "anthropic_messages" and not path.endswith("/v1"):
        path += "/v1"
    return parts._replace(path=path).geturl()


def _key(config: ModelConfig, preset: Preset, url: str, setup: Setup) -> str:
    if config.api_key or config.key_env:
        return setup.variables.expand(config.api_key or f"${{{config.key_env}}}").strip()
    if not preset.key_variables or _origin(url) != _origin(_home_url(preset, setup)):
        return ""
    key = next(filter(None, map(setup.variables.values.get, preset.key_variables)), "")
    if not key and _origin(url) == _origin(preset.base_url):
        raise ConfigError(f"{preset.key_variables[0]} is not set; export it, or put it in the .env beside the config")
    return key.strip()


def _expanded(value: Any, setup: Setup) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(item, setup) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(item, setup) for item in value]
    return setup.variables.expand(value) if isinstance(value, str) else value
