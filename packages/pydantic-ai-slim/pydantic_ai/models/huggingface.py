"""Models on Hugging Face."""

from .openai import OpenAIChatModel


class HuggingFaceModel(OpenAIChatModel):
    """A model on Hugging Face, through Chat Completions."""

    default_provider = 'huggingface'
