"""Models on Google's Gemini API."""

from ._model import GoogleModel
from ._settings import GoogleModelSettings

__all__ = ['GoogleModel', 'GoogleModelSettings']
