"""Looks through wrappers and fallbacks."""

from __future__ import annotations

from ._base import Model
from .fallback import FallbackModel
from .wrapper import WrapperModel


def leaves(model: Model) -> list[Model]:
    """The models that a request to this one can end up at."""
    if isinstance(model, WrapperModel):
        return leaves(model.wrapped)
    if isinstance(model, FallbackModel):
        return [leaf for member in model.models for leaf in leaves(member)]
    return [model]
