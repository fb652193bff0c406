"""The nodes that only pass values on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Generic

from .step import InputT, OutputT


class StartNode(Generic[OutputT]):
    """Where the run's inputs enter."""

    id = '__start__'


class EndNode(Generic[InputT]):
    """The first value to get here is the run's output."""

    id = '__end__'


@dataclass(eq=False)
class Fork:
    """Starts parallel branches: one for each item if it is a map, and otherwise one for each of its edges."""

    id: str
    is_map: bool
    downstream_join_id: str | None = None
