"""Models on OpenAI's protocols."""

from __future__ import annotations

from ...providers import Provider
from ._chat import OpenAIChatModel
from ._responses import OpenAIResponsesModel
from ._settings import OpenAIChatModelSettings, OpenAIResponsesModelSettings

__all__ = ['OpenAIChatModel', 'OpenAIChatModelSettings', 'OpenAIResponsesModel', 'OpenAIResponsesModelSettings']


def on_preferred_api(model_name: str, *, provider: Provider) -> OpenAIChatModel | OpenAIResponsesModel:
    """The model on Responses if its profile prefers that, and on Chat Completions otherwise."""
    chat = OpenAIChatModel(model_name, provider=provider)
    return OpenAIResponsesModel(model_name, provider=provider) if chat.profile.get('openai_prefers_responses') else chat
