"""Models on OpenAI's protocols."""

from ._chat import OpenAIChatModel
from ._settings import OpenAIChatModelSettings

__all__ = ['OpenAIChatModel', 'OpenAIChatModelSettings']
