"""Methods of `Agent` whose work is done elsewhere, and imported only when they are used."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from typing_extensions import Self

if TYPE_CHECKING:
    from ..capabilities import AbstractCapability
    from .spec import AgentSpec


class FrontEnds:
    """Making an agent from a spec."""

    @classmethod
    def from_spec(
        cls,
        spec: AgentSpec | Mapping[str, Any],
        *,
        custom_capability_types: Sequence[type[AbstractCapability[Any]]] = (),
        **arguments: Any,
    ) -> Self:
        """An agent from plain data. The constructor's keywords win over the spec, or add to what can be added to."""
        from .spec import AgentSpec

        parsed = spec if isinstance(spec, AgentSpec) else AgentSpec.from_dict(spec)
        return cls(**parsed.arguments(custom_capability_types, arguments))

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], *, fmt: Literal['yaml', 'json'] | None = None, **arguments: Any
    ) -> Self:
        """`from_spec` on a JSON or YAML file. YAML needs the `spec` extra."""
        from .spec import AgentSpec

        return cls.from_spec(AgentSpec.from_file(path, fmt), **arguments)

    def _everywhere(self) -> Sequence[AbstractCapability[Any]]:
        """Capabilities that every agent has."""
        return ()
