"""The state of a deep agent's work."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, TypeAdapter
from typing_extensions import Self


class Todo(BaseModel):
    """One step of a plan. `content` says what to do ("Write tests"), and `active_form` says it as under way."""

    content: str
    status: Literal['pending', 'in_progress', 'completed']
    active_form: str


@dataclass(kw_only=True)
class DeepAgentDeps:
    """What an agent keeps besides its messages. Subclass it as a dataclass to add your own fields."""

    todos: list[Todo] = field(default_factory=list[Todo])
    files: dict[str, str] = field(default_factory=dict[str, str], repr=False)
    """Contents by path. These are the agent's files unless it was given a workspace."""

    def dump_json(self) -> bytes:
        """Every field as JSON, to store beside the history."""
        return _adapter(type(self)).dump_json(self)

    @classmethod
    def load_json(cls, data: str | bytes) -> Self:
        """Undo `dump_json`."""
        return _adapter(cls).validate_json(data)


@functools.lru_cache(64)
def _adapter(cls: type) -> TypeAdapter[Any]:
    return TypeAdapter(cls)
