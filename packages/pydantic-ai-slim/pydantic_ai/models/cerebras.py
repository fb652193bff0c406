"""Models on Cerebras."""

from .openai import OpenAIChatModel


class CerebrasModel(OpenAIChatModel):
    """A model on Cerebras, through Chat Completions."""

    default_provider = 'cerebras'
