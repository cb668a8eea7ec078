"""Resolves URL, key and model as one unit, so that a key never follows to another origin."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import to_json

from retinue.config.loading import Setup
from retinue.config.model import ModelConfig
from retinue.errors import ConfigError
from retinue.models.layers import merge
from retinue.models.places import Place, home_url, locate, origin_of
from retinue.processes.launcher import network_variables
from retinue_protocol.endpoint import Api, Endpoint

_APIS: dict[str, Api] = {
    "chat_completions": "chat_completions",
    "responses": "responses",
    "codex_responses": "responses",
    "anthropic_messages": "anthropic_messages",
}
_API_OF_PATH: dict[str, Api] = {
    "/chat/completions": "chat_completions",
    "/responses": "responses",
    "/messages": "anthropic_messages",
}
# Narrower than for headers: `prompt_cache_key` and `eos_token` hold ordinary words, which must not be hidden.
_SECRET_FIELD = re.compile(r"api.?key|secret|password|authorization|(access|auth|session).?token", re.IGNORECASE)
_NO_MODEL = """no model is set up. The shortest way is a vendor's key and -m:
  export ANTHROPIC_API_KEY=...   # or OPENAI_, OPENROUTER_, GEMINI_ or DEEPSEEK_API_KEY
  retinue -m claude-sonnet-5 -z "Say hello"
For a local server, add --base-url http://127.0.0.1:8080/v1. `retinue init` writes the choice to {path},
and `retinue demo` needs no model at all."""


def resolve(layers: Sequence[ModelConfig], setup: Setup) -> tuple[Endpoint, ModelConfig]:
    """Each layer overrides those before it. Returns the endpoint, and the settings that it came from."""
    settings = merge(layers, setup)
    config = ModelConfig.model_construct(**settings)
    if config.provider == "scripted":
        return _scripted(config), config
    if config.model:
        return _endpoint(config, locate(settings, setup), setup), config
    if config.provider or config.base_url:
        server = f"the provider '{config.provider}'" if config.provider else "that address"
        raise ConfigError(f"no model is named for {server}; pass -m MODEL, or set model.default")
    raise ConfigError(_NO_MODEL.format(path=setup.path or "the config"))


def _scripted(config: ModelConfig) -> Endpoint:
    if not config.script:
        raise ConfigError("the scripted provider needs `model.script`; see docs/models.md")
    return Endpoint(api="scripted", provider="scripted", model="scripted", script=to_json(config.script).decode())


def _endpoint(config: ModelConfig, place: Place, setup: Setup) -> Endpoint:
    variables = setup.variables
    api, root = _api_and_root(config, place)
    key, headers = _credentials(config, place, setup)
    model = variables.expand(config.model or "")
    if place.is_vendors_own and place.provider != "openrouter":
        model = model.removeprefix(f"{place.preset.priced_as}/")
    verify = config.ssl_ca_cert or config.ssl_verify
    return Endpoint(
        api=api,
        provider=place.provider,
        model=model,
        base_url=root,
        api_key=key,
        headers=headers,
        extra_body=_extra_body(config, setup),
        max_tokens=config.max_tokens,
        # The setting for all agents is left out for servers that may not know the field.
        reasoning_effort=config.reasoning_effort
        or (setup.config.agent.reasoning_effort if place.preset.models else None),
        context_length=config.context_length,
        stall_seconds=config.request_timeout_seconds,
        verify=str(Path(variables.expand(verify)).expanduser().absolute()) if isinstance(verify, str) else verify,
        environment=network_variables(variables.dotenv),
    )


def _api_and_root(config: ModelConfig, place: Place) -> tuple[Api, str]:
    parts = urlsplit(place.url)
    path, api = parts.path.rstrip("/"), place.preset.api
    # What stands in for OpenAI at another address is sure to speak only the older API.
    if api == "responses" and not place.is_vendors_own:
        api = "chat_completions"
    if path.endswith(("/anthropic", "/anthropic/v1")):
        api = "anthropic_messages"
    if pasted := next(filter(path.endswith, _API_OF_PATH), None):
        path, api = path.removesuffix(pasted), _API_OF_PATH[pasted]
    if config.api_mode:
        if config.api_mode not in _APIS:
            raise ConfigError(f"api_mode '{config.api_mode}' is not supported; use one of {', '.join(_APIS)}")
        api = _APIS[config.api_mode]
    if api == "anthropic_messages" and not pasted and not path.endswith("/v1"):
        path += "/v1"
    return api, parts._replace(path=path).geturl()


def _credentials(config: ModelConfig, place: Place, setup: Setup) -> tuple[str, dict[str, str]]:
    variables = setup.variables
    key = _key(config, place, setup).strip()
    headers = {name.lower(): variables.expand(value).strip() for name, value in config.extra_headers.items()}
    variables.note_secret(key)
    variables.note_pairs([("", place.url), *headers.items(), *network_variables(variables.values).items()])
    if not all(text.isascii() and text.isprintable() for text in (key, *headers, *headers.values())):
        raise ConfigError(
            "the model's key or one of its headers holds a line break or a non-ASCII character; retype it"
        )
    if urlsplit(place.url).username and (key or "authorization" in headers):
        raise ConfigError("the model has both a key and a user name in its base_url; keep only one of them")
    return key, headers


def _key(config: ModelConfig, place: Place, setup: Setup) -> str:
    if config.api_key or config.key_env:
        return setup.variables.expand(config.api_key or f"${{{config.key_env}}}")
    names = place.preset.key_variables
    is_home = names and place.origin == origin_of(home_url(place.preset, setup))
    key = next(filter(None, map(setup.variables.values.get, names)), "") if is_home else ""
    if key or not place.is_vendors_own or config.extra_headers:
        return key
    if is_home:
        raise ConfigError(f"{names[0]} is not set; export it, or put it in the .env beside the config")
    raise ConfigError(f"{names[0]} is for the address in {place.preset.url_variable}; give this model an api_key")


def _extra_body(config: ModelConfig, setup: Setup) -> Any:
    given = config.extra_body
    if own := next((key for key in ("messages", "input") if key in given), None):
        raise ConfigError(f"extra_body can't set `{own}`, which holds the conversation; take it out")
    if given.get("stream", True) is not True:
        raise ConfigError("extra_body can't change `stream`, since every reply is read as a stream; take it out")
    if not isinstance(given.get("tools"), list | None):
        raise ConfigError("`tools` in extra_body has to be a list, like [{type: web_search}]")
    return _expanded("", given, setup)


def _expanded(name: str, value: Any, setup: Setup) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(str(key), item, setup) for key, item in value.items()}
    if isinstance(value, list):
        return [_expanded(name, item, setup) for item in value]
    if isinstance(value, str):
        value = setup.variables.expand(value)
        if _SECRET_FIELD.search(name):  # a server that refuses a request may quote it
            setup.variables.note_secret(value)
    return value
