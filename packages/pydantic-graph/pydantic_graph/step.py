"""Steps: the nodes that run your code."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeVar

from .basenode import BaseNode, GraphRunContext
from .exceptions import GraphRuntimeError

StateT = TypeVar('StateT')
DepsT = TypeVar('DepsT')
InputT = TypeVar('InputT', contravariant=True)
OutputT = TypeVar('OutputT', covariant=True)
GivenT = TypeVar('GivenT', covariant=True)


@dataclass(kw_only=True, slots=True)
class StepContext(Generic[StateT, DepsT, GivenT]):
    """What a step sees: the run's state and dependencies, and the value that came along its edge."""

    state: StateT
    deps: DepsT
    inputs: GivenT


@dataclass(kw_only=True, eq=False)
class Step(Generic[StateT, DepsT, InputT, OutputT]):
    """An async function as a node. `GraphBuilder.step` makes one."""

    id: str
    call: Callable[[StepContext[StateT, DepsT, InputT]], Awaitable[OutputT]]
    label: str | None = None

    def as_node(self, inputs: InputT = None) -> StepNode[StateT, DepsT]:
        """What a `BaseNode` returns to go to this step. Hint it as `Annotated[StepNode, the_step]`."""
        return StepNode(self, inputs)


class Jump(BaseNode[StateT, DepsT, Any]):
    """Stands for a node that is not a class, and the value to give it."""

    inputs: Any

    @property
    def destination(self) -> str:
        """The id of that node."""
        raise NotImplementedError

    async def run(self, ctx: GraphRunContext[StateT, DepsT]) -> NoReturn:
        raise GraphRuntimeError(f'Return a {type(self).__name__} from a node; it cannot be run by itself')


@dataclass
class StepNode(Jump[StateT, DepsT]):
    """A jump to a step."""

    step: Step[StateT, DepsT, Any, Any]
    inputs: Any

    @property
    def destination(self) -> str:
        return self.step.id


class NodeStep(Step[Any, Any, Any, Any]):
    """The step that runs the instances of a `BaseNode` class."""

    def __init__(self, node_type: type[BaseNode[Any, Any, Any]]) -> None:
        super().__init__(id=node_type.get_node_id(), call=self._run)
        self.node_type = node_type

    def _run(self, ctx: StepContext[Any, Any, Any]) -> Awaitable[Any]:
        node: BaseNode[Any, Any, Any] = ctx.inputs
        if self.node_type not in type(node).__mro__:
            raise GraphRuntimeError(f'The node {self.id!r} needs an instance of its class, not {type(ctx.inputs)}')
        return node.run(GraphRunContext(state=ctx.state, deps=ctx.deps))
