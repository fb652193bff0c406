"""The keywords of a run and of `override`, each declared once."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeAlias

from typing_extensions import TypedDict

from .._deferred import DeferredToolResults
from .._instructions import AgentInstructions
from .._loop.plan import EventStreamHandler
from .._run_context import AgentDepsT, RunContext
from ..capabilities import AbstractCapability
from ..capabilities.abstract import AgentModelSettings
from ..exceptions import UserError
from ..messages import ModelMessage
from ..models import Model
from ..tools import Tool, ToolFuncEither
from ..toolsets import AgentToolset
from ..usage import RunUsage, UsageLimits

AgentMetadata: TypeAlias = dict[str, Any] | Callable[[RunContext[AgentDepsT]], dict[str, Any]]


class AgentRetries(TypedDict, total=False):
    """How many failures in a row go back to the model: of each tool, and of the output."""

    tools: int
    output: int


class _Shared(TypedDict, Generic[AgentDepsT], total=False):
    deps: AgentDepsT
    model: Model | str | None
    instructions: AgentInstructions[AgentDepsT]
    model_settings: AgentModelSettings[AgentDepsT] | None
    toolsets: Sequence[AgentToolset[AgentDepsT]] | None
    metadata: AgentMetadata[AgentDepsT] | None
    retries: int | AgentRetries | None


class RunOptions(_Shared[AgentDepsT], total=False):
    """The keywords of every run method. Instructions, settings, toolsets and capabilities add to the agent's."""

    message_history: Sequence[ModelMessage | Mapping[str, Any]] | None
    """The conversation so far. It is never changed."""
    deferred_tool_results: DeferredToolResults | None
    """Answers to the calls that the history is waiting for."""
    conversation_id: str | None
    """By default, the history's, or else a new one."""
    run_id: str | None
    usage_limits: UsageLimits | None
    """By default, 50 requests."""
    usage: RunUsage | None
    """A count to add to, instead of starting from zero."""
    capabilities: Sequence[AbstractCapability[AgentDepsT]] | None
    event_stream_handler: EventStreamHandler[AgentDepsT] | None
    """Called for each node with its events."""
    infer_name: bool
    """Whether an agent without a name takes that of the variable that holds it."""


class Overrides(_Shared[AgentDepsT], total=False):
    """The keywords of `Agent.override`. Each replaces both the agent's value and the run's."""

    name: str
    tools: Sequence[Tool[AgentDepsT] | ToolFuncEither[AgentDepsT, ...]]


def check_keywords(given: Mapping[str, Any], declared: Any) -> None:
    """Refuse a keyword that the TypedDict lacks, as Python would for an ordinary signature."""
    if not declared.__optional_keys__.issuperset(given):
        from difflib import get_close_matches

        name = min(given.keys() - declared.__optional_keys__)
        nearest = get_close_matches(name, declared.__optional_keys__, n=1)
        raise TypeError(
            f'Unexpected keyword argument {name!r}.' + (f' Did you mean {nearest[0]!r}?' if nearest else '')
        )


def as_retries(retries: int | AgentRetries | None) -> AgentRetries:
    """One number stands for both budgets."""
    if retries is None:
        return {}
    budgets: AgentRetries = {'tools': retries, 'output': retries} if isinstance(retries, int) else retries
    if budgets.keys() - {'tools', 'output'} or not all(type(n) is int and n >= 0 for n in budgets.values()):
        raise UserError(
            f"`retries` takes a count of 0 or more, or a dict of such for 'tools' and 'output': {retries!r}"
        )
    return budgets
