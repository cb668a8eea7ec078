"""The providers that need no address in the config."""

import re
from typing import NamedTuple

from retinue_protocol.endpoint import Api


class Preset(NamedTuple):
    base_url: str
    api: Api = "chat_completions"
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    """The vendor's SDK sends its key wherever this says, so a key that is set beside it belongs there."""
    models: re.Pattern[str] | None = None
    priced_as: str | None = None


PRESETS = {
    "openrouter": Preset(
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        models=re.compile(r"[\w.-]+/"),
        priced_as="openrouter",
    ),
    "openai": Preset(
        "https://api.openai.com/v1",
        "responses",
        ("OPENAI_API_KEY",),
        "OPENAI_BASE_URL",
        re.compile(r"gpt-|o\d|chatgpt-|codex-"),
        "openai",
    ),
    "anthropic": Preset(
        "https://api.anthropic.com/v1",
        "anthropic_messages",
        ("ANTHROPIC_API_KEY",),
        "ANTHROPIC_BASE_URL",
        re.compile("claude-"),
        "anthropic",
    ),
    "gemini": Preset(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        models=re.compile("gemini-"),
        priced_as="google",
    ),
    "deepseek": Preset(
        "https://api.deepseek.com/v1",
        key_variables=("DEEPSEEK_API_KEY",),
        models=re.compile("deepseek-"),
        priced_as="deepseek",
    ),
    "ollama": Preset("http://127.0.0.1:11434/v1"),
    "vllm": Preset("http://127.0.0.1:8000/v1"),
    "llamacpp": Preset("http://127.0.0.1:8080/v1"),
    "azure": Preset("", priced_as="azure"),
    "custom": Preset(""),
}
SPELLINGS = {"google": "gemini", "llama.cpp": "llamacpp", "llama-cpp": "llamacpp", "claude": "anthropic"}
