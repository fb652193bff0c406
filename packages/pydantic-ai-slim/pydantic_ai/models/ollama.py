"""Models on Ollama."""

from .openai import OpenAIChatModel


class OllamaModel(OpenAIChatModel):
    """A model on Ollama, through Chat Completions."""

    default_provider = 'ollama'
