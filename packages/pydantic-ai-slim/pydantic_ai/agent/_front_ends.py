"""Methods of `Agent` whose work is done elsewhere, and imported only when they are used."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

from typing_extensions import Self

if TYPE_CHECKING:
    from mcp.server import MCPServer

    from ..capabilities import AbstractCapability
    from ..models import Model
    from .spec import AgentSpec


class FrontEnds:
    """Making an agent from a spec, and serving it."""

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

    def to_mcp(self, **options: Any) -> MCPServer:
        """An MCP server with this agent as a tool. The options are those of `pydantic_ai.mcp.agent_to_mcp`."""
        from ..mcp import agent_to_mcp

        return agent_to_mcp(cast(Any, self), **options)

    def set_mcp_sampling_model(self, model: Model | str | None = None) -> None:
        """Let the agent's MCP servers ask this model, or the agent's own, for completions."""
        from ..mcp import set_sampling_model

        set_sampling_model(cast(Any, self), model)
