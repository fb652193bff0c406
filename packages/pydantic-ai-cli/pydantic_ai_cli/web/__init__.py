"""A chat page for an agent."""

from ._app import create_app
from ._server import serve

__all__ = ['create_app', 'serve']
