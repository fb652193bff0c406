"""Types as values."""

from __future__ import annotations

from typing import Any, Generic, TypeVar, get_args, get_origin

T = TypeVar('T')


class TypeExpression(Generic[T]):
    """Carries a union or a `Literal` to where type checkers expect a class: `TypeExpression[int | str]`."""


def unpack_type_expression(hint: Any) -> Any:
    """The type inside a `TypeExpression`. Any other comes back as it is."""
    return get_args(hint)[0] if get_origin(hint) is TypeExpression else hint
