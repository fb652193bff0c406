"""The Agent2Agent protocol: serving an agent, and calling a remote one as a tool."""

from ._app import a2a_app
from ._executor import A2AExecutor
from ._toolset import A2AToolset

__all__ = ['A2AExecutor', 'A2AToolset', 'a2a_app']
