"""Toolsets that change one thing about another toolset."""

from __future__ import annotations

import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from typing_extensions import Self

from .._run_context import AgentDepsT, RunContext
from .._utils import evolve, resolve
from ..exceptions import ApprovalRequired
from ..tools import ToolDefinition, ToolsPrepareFunc
from ._routing import name_clash, route, routed, with_definitions
from .abstract import AbstractToolset, ToolsetTool

FilterFunc: TypeAlias = Callable[[RunContext[AgentDepsT], ToolDefinition], bool | Awaitable[bool]]
ApprovalFunc: TypeAlias = Callable[[RunContext[AgentDepsT], ToolDefinition, dict[str, Any]], bool | Awaitable[bool]]


@dataclass
class WrapperToolset(AbstractToolset[AgentDepsT]):
    """Passes everything on to another toolset. Subclass it and override what should differ."""

    wrapped: AbstractToolset[AgentDepsT]

    @property
    def label(self) -> str:
        return f'{type(self).__name__}({self.wrapped.label})'

    def _around(self, wrapped: AbstractToolset[AgentDepsT]) -> Self:
        return self if wrapped is self.wrapped else evolve(self, wrapped=wrapped)

    async def for_run(self, ctx: RunContext[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        return self._around(await self.wrapped.for_run(ctx))

    async def for_run_step(self, ctx: RunContext[AgentDepsT]) -> AbstractToolset[AgentDepsT]:
        return self._around(await self.wrapped.for_run_step(ctx))

    async def __aenter__(self) -> Self:
        await self.wrapped.__aenter__()
        return self

    async def __aexit__(self, *args: Any) -> bool | None:
        return await self.wrapped.__aexit__(*args)

    async def get_instructions(self, ctx: RunContext[AgentDepsT]) -> str | Sequence[str] | None:
        return await self.wrapped.get_instructions(ctx)

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        return await self.wrapped.get_tools(ctx)

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        return await self.wrapped.call_tool(name, tool_args, ctx, tool)

    def apply(self, visitor: Callable[[AbstractToolset[AgentDepsT]], None]) -> None:
        self.wrapped.apply(visitor)

    def visit_and_replace(
        self, visitor: Callable[[AbstractToolset[AgentDepsT]], AbstractToolset[AgentDepsT]]
    ) -> AbstractToolset[AgentDepsT]:
        return self._around(self.wrapped.visit_and_replace(visitor))


@dataclass
class FilteredToolset(WrapperToolset[AgentDepsT]):
    """Offers only the tools that the function accepts. The others cannot be called."""

    filter_func: FilterFunc[AgentDepsT]

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools = await self.wrapped.get_tools(ctx)
        return {name: tool for name, tool in tools.items() if await resolve(self.filter_func(ctx, tool.tool_def))}


class _Renaming(WrapperToolset[AgentDepsT]):
    def _new_name(self, name: str) -> str:
        raise NotImplementedError

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools: dict[str, ToolsetTool[AgentDepsT]] = {}
        for name, tool in (await self.wrapped.get_tools(ctx)).items():
            if (new := self._new_name(name)) in tools:
                raise name_clash(new, tools[new], tool)
            tools[new] = routed(tool, name, evolve(tool.tool_def, name=new))
        return tools

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        original, inner = route(tool)
        return await self.wrapped.call_tool(original, tool_args, evolve(ctx, tool_name=original), inner)


@dataclass
class PrefixedToolset(_Renaming[AgentDepsT]):
    """Offers the tools under the names `{prefix}_{name}`."""

    prefix: str

    def _new_name(self, name: str) -> str:
        return f'{self.prefix}_{name}'


@dataclass
class RenamedToolset(_Renaming[AgentDepsT]):
    """Offers some tools under other names, given as `{new: old}`."""

    name_map: dict[str, str]

    def _new_name(self, name: str) -> str:
        return next((new for new, old in self.name_map.items() if old == name), name)


async def apply_prepare_func(
    function: ToolsPrepareFunc[Any], ctx: RunContext[Any], definitions: list[ToolDefinition]
) -> list[ToolDefinition]:
    """Call a function that prepares a list of definitions."""
    prepared = await resolve(function(ctx, definitions))
    if prepared is None:
        message = 'Returning None from a prepare function hides every tool. Return an empty list instead.'
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    return prepared or []


@dataclass
class PreparedToolset(WrapperToolset[AgentDepsT]):
    """Lets a function edit or drop the definitions at each step."""

    prepare_func: ToolsPrepareFunc[AgentDepsT]

    async def get_tools(self, ctx: RunContext[AgentDepsT]) -> dict[str, ToolsetTool[AgentDepsT]]:
        tools = await self.wrapped.get_tools(ctx)
        definitions = [tool.tool_def.editable() for tool in tools.values()]
        return with_definitions(tools, await apply_prepare_func(self.prepare_func, ctx, definitions))


@dataclass
class ApprovalRequiredToolset(WrapperToolset[AgentDepsT]):
    """Pauses for approval before every call, or before those that the function picks."""

    approval_required_func: ApprovalFunc[AgentDepsT] | None = None

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[AgentDepsT], tool: ToolsetTool[AgentDepsT]
    ) -> Any:
        picks = self.approval_required_func
        if not ctx.tool_call_approved and (picks is None or await resolve(picks(ctx, tool.tool_def, tool_args))):
            raise ApprovalRequired
        return await self.wrapped.call_tool(name, tool_args, ctx, tool)
