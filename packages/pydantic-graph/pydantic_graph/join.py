"""Joins, which fold the values of parallel branches into one, and ready-made reducers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeAlias, TypeVar

from .step import DepsT, InputT, Jump, StateT

T = TypeVar('T')
K = TypeVar('K')
ResultT = TypeVar('ResultT')


@dataclass(kw_only=True)
class ReducerContext(Generic[StateT, DepsT]):
    """The first argument of a reducer that takes three."""

    state: StateT
    deps: DepsT
    cancelled: bool = False

    def cancel_sibling_tasks(self) -> None:
        """Make this value the last: the other branches of the fork are cancelled."""
        self.cancelled = True


ReducerFunction: TypeAlias = (
    Callable[[ReducerContext[StateT, DepsT], ResultT, T], ResultT] | Callable[[ResultT, T], ResultT]
)
"""Takes the result so far and one branch's value, after an optional context, and returns the new result."""


@dataclass(kw_only=True, eq=False)
class Join(Generic[StateT, DepsT, InputT, ResultT]):
    """Waits for the branches of a fork. `GraphBuilder.join` makes one."""

    id: str
    reducer: Callable[..., ResultT]
    initial_factory: Callable[[], ResultT]
    parent_fork_id: str | None = None
    preferred_parent_fork: Literal['farthest', 'closest'] = 'farthest'
    takes_ctx: bool = False

    def reduce(self, ctx: ReducerContext[StateT, DepsT], current: ResultT, inputs: InputT) -> ResultT:
        """Fold one value in."""
        return self.reducer(ctx, current, inputs) if self.takes_ctx else self.reducer(current, inputs)

    def as_node(self, inputs: InputT = None) -> JoinNode[StateT, DepsT]:
        """What a `BaseNode` returns to go to this join. Hint it as `Annotated[JoinNode, the_join]`."""
        return JoinNode(self, inputs)


@dataclass
class JoinNode(Jump[StateT, DepsT]):
    """A jump to a join."""

    join: Join[StateT, DepsT, Any, Any]
    inputs: Any

    @property
    def destination(self) -> str:
        return self.join.id


def reduce_null(current: None, inputs: Any) -> None:
    """Wait for every branch, and keep nothing."""


def reduce_list_append(current: list[T], inputs: T) -> list[T]:
    """Collect the values, in the order that they arrive."""
    current.append(inputs)
    return current


def reduce_list_extend(current: list[T], inputs: Iterable[T]) -> list[T]:
    """Collect the items of the values."""
    current.extend(inputs)
    return current


def reduce_dict_update(current: dict[K, T], inputs: Mapping[K, T]) -> dict[K, T]:
    """Merge mappings. For a repeated key, the last to arrive wins."""
    current.update(inputs)
    return current


def reduce_sum(current: T, inputs: T) -> T:
    """Add the values up."""
    return current + inputs  # pyright: ignore[reportOperatorIssue, reportUnknownVariableType]


class ReduceFirstValue(Generic[T]):
    """Takes the first value to arrive, and cancels the other branches."""

    def __call__(self, ctx: ReducerContext[Any, Any], current: T, inputs: T) -> T:
        ctx.cancel_sibling_tasks()
        return inputs
