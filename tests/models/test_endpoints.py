"""Resolving sends nothing, so the vendors' addresses here are only text."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from retinue import ConfigError
from retinue.config.loading import load
from retinue.config.model import ModelConfig
from retinue.config.schema import NamedAgent
from retinue.models.endpoints import resolve
from retinue.models.places import origin_of

HOME = {"default": "m", "base_url": "https://a.example/v1", "api_key": "key-of-a", "extra_headers": {"x-auth": "a"}}


def endpoint(*layers, variables=None, **config):
    setup = load(config)
    setup.variables.values = variables or {}
    return resolve([ModelConfig(**layer) if isinstance(layer, dict) else layer for layer in layers], setup)[0]


@pytest.mark.parametrize(
    ("variable", "model", "api", "host", "sent_as"),
    [
        ("OPENAI", "gpt-5", "responses", "api.openai.com", "gpt-5"),
        ("OPENAI", "ft:mine", "responses", "api.openai.com", "ft:mine"),
        ("ANTHROPIC", "claude-x", "anthropic_messages", "api.anthropic.com", "claude-x"),
        ("ANTHROPIC", "anthropic/claude-x", "anthropic_messages", "api.anthropic.com", "claude-x"),
        ("OPENROUTER", "anthropic/claude-x", "chat_completions", "openrouter.ai", "anthropic/claude-x"),
        ("GOOGLE", "google/gemini-x", "chat_completions", "generativelanguage.googleapis.com", "gemini-x"),
        ("DEEPSEEK", "deepseek-chat", "chat_completions", "api.deepseek.com", "deepseek-chat"),
    ],
)
def test_a_vendors_key_and_a_model_are_enough(variable, model, api, host, sent_as):
    found = endpoint({"model": model}, variables={f"{variable}_API_KEY": "k\n"})
    assert (found.api, origin_of(found.base_url)[1], found.model, found.api_key) == (api, host, sent_as, "k")


@pytest.mark.parametrize("provider", ["ollama", "vllm", "llama.cpp"])
def test_a_local_preset_gets_no_vendors_key(provider):
    found = endpoint({"model": "gpt-oss", "provider": provider}, variables={"OPENAI_API_KEY": "k"})
    assert (origin_of(found.base_url)[1], found.api_key) == ("127.0.0.1", "")


@pytest.mark.parametrize("url", ["https://b.example/v1", "http://a.example/v1", "https://a.example:8443/v1"])
def test_another_origin_gets_the_model_but_no_key_or_header(url):
    found = endpoint(HOME, {"base_url": url})
    assert (found.model, found.api_key, found.headers) == ("m", "", {})


@pytest.mark.parametrize("override", [{"model": "n"}, {"base_url": "https://A.example:443/v2"}, {"provider": "custom"}])
def test_the_same_origin_keeps_the_key(override):
    assert endpoint(HOME, override).api_key == "key-of-a"


def test_a_named_providers_key_stays_behind_when_the_same_layer_gives_an_address():
    assert endpoint({"provider": "corp"}, providers={"corp": HOME}).api_key == "key-of-a"
    assert endpoint({"provider": "corp", "base_url": "https://b.example"}, providers={"corp": HOME}).api_key == ""


def test_a_key_stays_behind_when_only_the_models_name_changes_the_vendor():
    variables = {"ANTHROPIC_API_KEY": "a", "OPENAI_API_KEY": "o"}
    layers = {"model": "anthropic/claude-x", "api_key": "mine"}, {"model": "openai/gpt-5"}
    assert endpoint(*layers, variables=variables).api_key == "o"


def test_a_key_in_the_config_is_not_sent_to_a_vendor_guessed_from_another_key():
    with pytest.raises(ConfigError, match="can't tell who serves"):
        endpoint({"model": "mine", "api_key": "k"}, variables={"DEEPSEEK_API_KEY": "d"})


def test_a_vendors_variable_goes_only_to_its_own_address():
    variables = {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "https://gate.example/v1"}
    found = endpoint({"model": "openai/gpt-oss"}, variables=variables)
    assert (found.api, found.model, found.api_key) == ("chat_completions", "openai/gpt-oss", "k")
    assert endpoint({"model": "meta/llama"}, variables=variables).base_url == "https://gate.example/v1"
    assert not endpoint(
        {"model": "m", "provider": "openai", "base_url": "https://b.example"}, variables=variables
    ).api_key


_URLS = ["https://a.example/v1", "https://b.example/v1", "https://api.openai.com/v1"]
_CHOICES = {
    "provider": st.sampled_from(["custom", "corp", "openai", "anthropic", "ollama", "auto"]),
    "base_url": st.sampled_from(_URLS),
    "model": st.sampled_from(["m", "gpt-5", "claude-x", "openai/gpt-5", "anthropic/claude-x"]),
    "api_key": st.none(),
}


@given(st.lists(st.fixed_dictionaries({}, optional=_CHOICES), min_size=2, max_size=4))
def test_no_stack_of_layers_takes_a_key_away_from_the_origin_it_was_written_for(layers):
    layers = [layer | ({"api_key": str(n)} if "api_key" in layer else {}) for n, layer in enumerate(layers)]
    around = {"variables": {"OPENAI_API_KEY": "openai", "ANTHROPIC_API_KEY": "claude"}, "providers": {"corp": HOME}}
    try:
        found = endpoint(*layers, **around)
    except ConfigError:
        return
    homes = {"": found.base_url, "openai": _URLS[2], "claude": "https://api.anthropic.com", "key-of-a": _URLS[0]}
    if found.api_key not in homes:
        written = layers[: int(found.api_key) + 1]
        try:
            homes[found.api_key] = endpoint(*written, **around).base_url
        except ConfigError:  # it had an address, and no model yet
            homes[found.api_key] = endpoint(*written, {"model": "m"}, **around).base_url
    assert origin_of(found.base_url) == origin_of(homes[found.api_key])


def test_settings_with_no_address_hold_for_the_model_that_a_flag_names():
    found = endpoint({"max_tokens": 9, "api_key": "whose"}, {"model": "m", "base_url": "https://b.example"})
    assert (found.max_tokens, found.api_key) == (9, "")


def test_one_models_window_is_not_anothers_and_an_agents_name_is_no_model():
    assert endpoint(HOME | {"context_length": 9}, {"model": "n"}).context_length is None
    assert endpoint(HOME, NamedAgent(name="Scout")).model == "m"


def test_hermes_lists_of_providers_are_read():
    entry = {"name": "Auto Lab", "api": "https://a.example/v1", "key_env": "LAB", "transport": "codex_responses"}
    found = endpoint({"provider": "custom:auto-lab", "name": "m"}, variables={"LAB": "k"}, custom_providers=[entry])
    assert (found.api, found.model, found.api_key) == ("responses", "m", "k")
    assert endpoint({"provider": "automata"}, providers={"automata": HOME}).api_key == "key-of-a"


@pytest.mark.parametrize(
    ("url", "api", "root"),
    [
        ("https://a.example/v1/chat/completions/", "chat_completions", "https://a.example/v1"),
        ("https://a.example/v1/messages", "anthropic_messages", "https://a.example/v1"),
        ("https://a.example/anthropic", "anthropic_messages", "https://a.example/anthropic/v1"),
        ("https://x.openai.azure.com/openai/responses?v=1", "responses", "https://x.openai.azure.com/openai?v=1"),
    ],
)
def test_an_address_pasted_from_a_manual_works(url, api, root):
    found = endpoint({"model": "m", "base_url": url})
    assert (found.api, found.base_url) == (api, root)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ({}, "no model is set up"),
        ({"base_url": "http://a.example"}, "pass -m MODEL"),
        ({"model": "claude-x"}, "ANTHROPIC_API_KEY is not set"),
        ({"model": "m", "provider": "olama"}, "did you mean 'ollama'"),
        ({"model": "m", "provider": "azure"}, "needs an address"),
        ({"model": "m", "base_url": "localhost:8080"}, "not an http"),
        (HOME | {"api_key": "${GONE}"}, "GONE is not set"),
        (HOME | {"api_key": "a\nb"}, "line break"),
        (HOME | {"api_mode": "bedrock_converse"}, "not supported"),
        (HOME | {"base_url": "https://me:pw@a.example"}, "keep only one"),
        (HOME | {"extra_body": {"messages": [], "seed": 1}}, "can't set `messages`"),
        (HOME | {"extra_body": {"stream": False}}, "can't change `stream`"),
        (HOME | {"extra_body": {"tools": {"type": "web_search"}}}, "has to be a list"),
    ],
)
def test_what_cant_be_resolved_says_why(layer, message):
    with pytest.raises(ConfigError, match=message):
        endpoint(layer)
