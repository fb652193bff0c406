"""Failures that the model can do something about."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager

from pydantic_ai.exceptions import ToolFailed


class WorkspaceError(OSError):
    """A path, a pattern, an edit or a command was refused. The model is shown the message."""


@contextmanager
def told_to_model(subject: str) -> Generator[None]:
    """Fail the call instead of the run. An `OSError`'s own text is left out, as it holds the host's paths."""
    try:
        yield
    except (OSError, UnicodeError) as error:
        raise ToolFailed(f'{subject[:200]!r}: {reason(error)}') from error


def reason(error: Exception) -> str:
    """What went wrong, without the path."""
    return getattr(error, 'strerror', None) or str(error)
