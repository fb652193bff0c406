"""What can go wrong with a stored conversation."""

from pydantic_ai.exceptions import AgentRunError


class StoreError(AgentRunError):
    """The database could not be used, or refused what was asked."""


class ConversationNotFound(StoreError, LookupError):
    """No stored conversation has that id."""


class ConversationBusy(StoreError):
    """Another run is writing to the conversation."""


class ConversationConflict(StoreError):
    """The stored conversation is not what this run or fork takes it for."""


class ApprovalAlreadyUsed(StoreError):
    """Another run has acted on this answer."""
