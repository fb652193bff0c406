"""A language model that runs in this process, on llama.cpp."""

from ._model import LocalModel
from ._server import LocalServer

__all__ = ['LocalModel', 'LocalServer']
