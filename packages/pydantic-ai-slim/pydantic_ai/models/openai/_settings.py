"""Settings of OpenAI's protocols."""

from __future__ import annotations

from typing import Any, Literal

from ..._json import Json
from ...settings import ModelSettings
from ..http import HttpModel

SAMPLING = (
    'temperature',
    'top_p',
    'presence_penalty',
    'frequency_penalty',
    'logit_bias',
    'openai_logprobs',
    'openai_top_logprobs',
)


class OpenAIChatModelSettings(ModelSettings, total=False):
    """Settings of Chat Completions. Each is sent under its name without the prefix."""

    openai_reasoning_effort: Literal['none', 'minimal', 'low', 'medium', 'high', 'xhigh', 'max']
    openai_logprobs: bool
    openai_top_logprobs: int
    openai_store: bool
    openai_user: str
    openai_service_tier: Literal['auto', 'default', 'flex', 'priority']
    openai_prediction: dict[str, Any]
    openai_prompt_cache_key: str
    openai_prompt_cache_retention: Literal['in_memory', '24h']


def with_reasoning(model: HttpModel, settings: Json) -> Json:
    """The settings with `thinking` as `openai_reasoning_effort`, and without what a reasoning model refuses."""
    settings, profile = dict(settings), model.profile
    if (thinking := settings.pop('thinking', None)) is not None:
        if profile.get('supports_thinking'):
            settings.setdefault('openai_reasoning_effort', {True: 'medium', False: 'none'}.get(thinking, thinking))
        elif thinking:
            model.warn("the setting 'thinking'")
    effort = settings.get('openai_reasoning_effort')
    if profile.get('openai_reasoning_model') and (
        effort != 'none' if effort else profile.get('openai_reasons_by_default')
    ):
        for key in SAMPLING:
            if settings.pop(key, None) is not None:
                model.warn(f'the setting {key!r} while it reasons')
    return settings
