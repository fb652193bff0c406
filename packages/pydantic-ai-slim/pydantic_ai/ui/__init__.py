"""Adapters that serve an agent to a user interface. The code is in the `pydantic-ai-ui` package."""

from .._utils import needs_extra

with needs_extra('ui', 'A UI adapter'):
    from pydantic_ai_ui import *  # noqa: F403  # pyright: ignore[reportWildcardImportFromLibrary]
    from pydantic_ai_ui import __all__ as __all__
