"""The UI message stream of the Vercel AI SDK, which `useChat` reads."""

from ._adapter import VercelAIAdapter
from ._events import VercelAIEventStream

__all__ = ['VercelAIAdapter', 'VercelAIEventStream']
