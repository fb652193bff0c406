"""Profiles of OpenAI's models, and of servers that speak its protocols."""

from __future__ import annotations

import re
from typing import Literal

from . import ModelProfile


class OpenAIModelProfile(ModelProfile, total=False):
    """A profile with the points on which servers of OpenAI's protocols differ."""

    openai_system_prompt_role: Literal['system', 'developer', 'user']
    openai_supports_strict_tool_definition: bool
    openai_chat_max_tokens_field: Literal['max_tokens', 'max_completion_tokens']
    openai_reasoning_model: bool
    """Whether it refuses `temperature` and the other sampling settings while it reasons."""
    openai_reasons_by_default: bool
    openai_prefers_responses: bool
    """Whether `openai:` sends it to the Responses API."""


def openai_model_profile(model_name: str) -> OpenAIModelProfile:
    """The profile that a name implies. An unfamiliar name is taken for a model on a compatible server."""
    name = model_name.removeprefix('ft:')
    profile: OpenAIModelProfile = {'supports_json_schema_output': True, 'supports_json_object_output': True}
    gpt = re.match(r'(?:chat)?gpt-(\d+)(?:\.(\d+))?', name)
    o_series = bool(re.match(r'o\d+(-|$)|codex-|computer-use', name))
    if not gpt and not o_series:
        return {**profile, 'supports_thinking': True, 'openai_chat_max_tokens_field': 'max_tokens'}
    version = (int(gpt[1]), int(gpt[2] or 0)) if gpt and gpt[1] != '35' else (0, 0)
    reasons = o_series or (version >= (5, 0) and '-chat' not in name)
    return {
        **profile,
        'supports_thinking': reasons,
        'openai_supports_strict_tool_definition': True,
        'openai_reasoning_model': reasons,
        'openai_reasons_by_default': reasons and not ((5, 1) <= version <= (5, 4) and not re.search('pro|codex', name)),
        'openai_prefers_responses': reasons,
        'openai_system_prompt_role': 'user' if name.startswith('o1-mini') else 'system',
    }
