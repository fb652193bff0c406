"""Finds out whether an agent stores its conversations itself."""

from __future__ import annotations

from typing import Any

from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai_persistence import ConversationStore, StepPersistence


def own_store(agent: Agent[Any, Any]) -> ConversationStore | None:
    """The store of the agent's `StepPersistence`, if it has one."""
    capabilities: list[AbstractCapability[Any]] = []
    agent.root_capability.apply(capabilities.append)
    return next((capability.store for capability in capabilities if isinstance(capability, StepPersistence)), None)
