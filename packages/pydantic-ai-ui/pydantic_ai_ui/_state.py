"""State that a run shares with its client."""

from __future__ import annotations

import copy
import functools
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar, runtime_checkable

from pydantic import TypeAdapter, ValidationError

from ._request import RequestError

StateT = TypeVar('StateT')


@runtime_checkable
class StateHandler(Protocol):
    """Deps that hold state which is shared with the client. Each run gets a copy of them, with the client's state."""

    state: Any


@dataclass
class StateDeps(Generic[StateT]):
    """Deps that hold only the shared state. The client's is validated as the type of the one given here."""

    state: StateT


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def with_state(deps: Any, state: Any) -> Any:
    """Deps with the client's state. They are a copy, since one object often serves the requests of every user."""
    if not isinstance(deps, StateHandler):
        return deps
    default: object = deps.state
    if not state:
        state = copy.deepcopy(default)
    elif default is not None:
        try:
            state = _adapter(type(default)).validate_python(state)
        except ValidationError as error:
            raise RequestError.from_validation(error, 'state') from error
    copied = copy.copy(deps)
    object.__setattr__(copied, 'state', state)  # the deps may be frozen
    return copied
