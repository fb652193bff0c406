"""The prefixes of model strings. Modules are imported only when their prefix is used."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from ..exceptions import UserError

if TYPE_CHECKING:
    from . import Provider

CHAT = 'openai.OpenAIChatModel'
RESPONSES = 'openai.OpenAIResponsesModel'
BY_PROFILE = 'openai.on_preferred_api'

# Prefix: the provider's class under `pydantic_ai.providers`, and what makes its models under `pydantic_ai.models`.
PREFIXES: dict[str, tuple[str | None, str]] = {
    'openai': ('openai.OpenAIProvider', BY_PROFILE),
    'openai-chat': ('openai.OpenAIProvider', CHAT),
    'openai-responses': ('openai.OpenAIProvider', RESPONSES),
    'anthropic': ('anthropic.AnthropicProvider', 'anthropic.AnthropicModel'),
    'google': ('google.GoogleProvider', 'google.GoogleModel'),
    'google-gla': ('google.GoogleProvider', 'google.GoogleModel'),
    'mistral': ('mistral.MistralProvider', 'mistral.MistralModel'),
    'xai': ('xai.XaiProvider', 'xai.XaiModel'),
    'azure': ('azure.AzureProvider', BY_PROFILE),
    'azure-responses': ('azure.AzureProvider', RESPONSES),
    'cerebras': ('cerebras.CerebrasProvider', 'cerebras.CerebrasModel'),
    'deepseek': ('deepseek.DeepSeekProvider', CHAT),
    'fireworks': ('fireworks.FireworksProvider', CHAT),
    'groq': ('groq.GroqProvider', 'groq.GroqModel'),
    'huggingface': ('huggingface.HuggingFaceProvider', 'huggingface.HuggingFaceModel'),
    'litellm': ('litellm.LiteLLMProvider', CHAT),
    'moonshotai': ('moonshotai.MoonshotAIProvider', CHAT),
    'ollama': ('ollama.OllamaProvider', 'ollama.OllamaModel'),
    'openrouter': ('openrouter.OpenRouterProvider', 'openrouter.OpenRouterModel'),
    'together': ('together.TogetherProvider', CHAT),
    'vllm': ('vllm.VLLMProvider', CHAT),
    'local': (None, 'local.LocalModel'),
}


def load(package: str, path: str) -> Any:
    """The object at `module.name` in one of our packages."""
    module, _, name = path.rpartition('.')
    return getattr(importlib.import_module(f'pydantic_ai.{package}.{module}'), name)


def look_up(prefix: str) -> tuple[str | None, str]:
    """The row of a prefix, or an error that suggests the nearest."""
    if prefix not in PREFIXES:
        from difflib import get_close_matches

        nearest = get_close_matches(prefix.lower(), PREFIXES, n=1)
        hint = f'Did you mean {nearest[0]!r}?' if nearest else f'The providers are: {", ".join(sorted(PREFIXES))}.'
        raise UserError(f'Unknown provider {prefix!r}. {hint}')
    return PREFIXES[prefix]


def infer_provider(provider: str) -> Provider:
    """The provider of that name, set up from the environment."""
    if (path := look_up(provider)[0]) is None:
        raise UserError(f'{provider!r} models run in this process, and have no provider')
    return load('providers', path)()
