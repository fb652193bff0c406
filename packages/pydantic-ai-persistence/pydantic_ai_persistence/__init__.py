"""Conversations that are stored step by step, and approvals that are used at most once."""

from ._capability import StepPersistence
from ._errors import ApprovalAlreadyUsed, ConversationBusy, ConversationConflict, ConversationNotFound, StoreError
from ._outcomes import idempotency_key
from ._store import Conversation, ConversationStore

__all__ = [
    'ApprovalAlreadyUsed',
    'Conversation',
    'ConversationBusy',
    'ConversationConflict',
    'ConversationNotFound',
    'ConversationStore',
    'StepPersistence',
    'StoreError',
    'idempotency_key',
]
