"""What an application is told when a run ends."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from pydantic_ai import AgentRunResult
from pydantic_ai.messages import ModelMessage


@dataclass
class CancelledRun:
    """A run that was stopped, usually because the client left."""

    messages: list[ModelMessage]
    """Its history so far, which can be stored and continued."""

    def all_messages(self) -> list[ModelMessage]:
        """A copy of `messages`."""
        return list(self.messages)


OnCompleteFunc: TypeAlias = Callable[[AgentRunResult[Any]], object]
"""A sync or async function, or an async generator of more events for the client."""
OnCancelFunc: TypeAlias = Callable[[CancelledRun], object]
"""A sync or async function."""


async def call_back(callback: Callable[[Any], object], argument: Any) -> object:
    """Call a callback of any kind. A sync one runs in a thread."""
    is_async = inspect.iscoroutinefunction(callback) or inspect.isasyncgenfunction(callback)
    value = callback(argument) if is_async else await asyncio.to_thread(callback, argument)
    return await value if inspect.isawaitable(value) else value
