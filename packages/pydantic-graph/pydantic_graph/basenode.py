"""Nodes written as classes, whose return hints are their edges."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic

from typing_extensions import Never, TypeVar

StateT = TypeVar('StateT', default=None)
DepsT = TypeVar('DepsT', default=None, contravariant=True)
ContextDepsT = TypeVar('ContextDepsT', default=None, covariant=True)
RunEndT = TypeVar('RunEndT', default=None, covariant=True)
NodeRunEndT = TypeVar('NodeRunEndT', default=Never, covariant=True)


@dataclass(kw_only=True)
class GraphRunContext(Generic[StateT, ContextDepsT]):
    """What a node sees of the run."""

    state: StateT
    deps: ContextDepsT


@dataclass
class End(Generic[RunEndT]):
    """Return it to end the run, with `data` as the output."""

    data: RunEndT


@dataclass(frozen=True)
class Edge:
    """Labels an edge in the diagram: `Annotated[NextNode, Edge(label='retry')]`."""

    label: str | None


class BaseNode(ABC, Generic[StateT, DepsT, NodeRunEndT]):
    """A node whose fields are its inputs. Subclasses are usually dataclasses."""

    @abstractmethod
    async def run(self, ctx: GraphRunContext[StateT, DepsT]) -> BaseNode[StateT, DepsT, Any] | End[NodeRunEndT]:
        """Do the work and return the next node. The return hint must list every node that it may be."""

    @classmethod
    def get_node_id(cls) -> str:
        """The node's id in a graph: by default, the name of its class."""
        return cls.__name__
