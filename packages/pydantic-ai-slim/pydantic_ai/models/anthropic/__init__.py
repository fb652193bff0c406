"""Models on Anthropic's Messages API."""

from ._model import AnthropicModel
from ._settings import AnthropicModelSettings

__all__ = ['AnthropicModel', 'AnthropicModelSettings']
