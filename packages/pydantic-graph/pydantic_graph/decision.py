"""Decisions: nodes that send a value down the first branch that matches it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, get_args, get_origin

from typing_extensions import is_typeddict

from ._hints import alternatives
from .exceptions import GraphBuildingError
from .step import DepsT, StateT

if TYPE_CHECKING:
    from .paths import Route

T = TypeVar('T')
HandledT = TypeVar('HandledT', contravariant=True)


@dataclass
class DecisionBranch(Generic[T]):
    """A condition and where it leads. `GraphBuilder.match` begins one."""

    source: Any
    matches: Callable[[Any], bool]
    route: Route


@dataclass(kw_only=True, eq=False)
class Decision(Generic[StateT, DepsT, HandledT]):
    """Its third type argument is what its branches cover, so a type checker finds a case that is left out."""

    id: str
    """Empty until the graph is built, unless one was given."""
    branches: list[DecisionBranch[Any]]
    note: str | None

    def branch(self, branch: DecisionBranch[T]) -> Decision[StateT, DepsT, HandledT | T]:
        """A decision with one more branch, which is tried after the others."""
        if not isinstance(branch, DecisionBranch):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise GraphBuildingError('A branch is written as `builder.match(...).to(...)`')
        longer: Any = replace(self, branches=[*self.branches, branch])
        return longer


def type_test(hint: Any) -> Callable[[Any], bool]:
    """Whether a value is of a type: a class, a `Literal` or a union. Of `list[int]`, only `list` is checked."""
    classes: list[type] = []
    literals: list[Any] = []
    for member, _ in alternatives(hint):
        origin = get_origin(member) or member
        if origin is Literal:
            literals += get_args(member)
        elif origin is Any or is_typeddict(origin):
            classes.append(object if origin is Any else dict)
        elif isinstance(origin, type):
            classes.append(origin)
        else:
            raise GraphBuildingError(f'Cannot match on {member!r}. Give a class or a Literal, or pass `matches=`.')
    accepted = tuple(classes)
    return lambda value: isinstance(value, accepted) or value in literals
