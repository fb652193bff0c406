"""Ties the runs that a tool starts to the run that called the tool.

A delegate's usage and events flow upward. If it pauses, so does the call: the delegates' histories are stored with
it, and when the tool runs again, each run that it starts picks up its own stored history instead of starting over.
"""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from ._deferred import DeferredToolRequests, DeferredToolResults
from ._json import Json, dumps
from ._meter import Meter
from ._run_context import RunContext
from ._utils import evolve
from .exceptions import CallPaused
from .messages import AgentStreamEvent, DelegateEvent, ModelMessage, ModelMessagesTypeAdapter, ToolReturn

if TYPE_CHECKING:
    from .capabilities import AbstractCapability
    from .result import AgentRunResult

STATE_KEY = '__delegates__'


class DelegatePaused(BaseException):
    """Unwinds a tool whose delegate has paused. Like a cancellation, it passes `except Exception`."""


@dataclass
class Parent:
    """What a run offers to the runs that its tools start."""

    meter: Meter | None = None
    handed_down: Sequence[AbstractCapability[Any]] = ()
    emit: Callable[[list[Any]], None] | None = None
    """Where their events go, if anybody is listening."""


class Delegate:
    """One run that a tool started."""

    def __init__(self, frame: Frame, index: int, prompt: str, saved: Json | None) -> None:
        self.frame, self.index, self.prompt, self.saved = frame, index, prompt, saved
        self.done = Future[None]()
        self.requests: DeferredToolRequests | None = None
        self.unwound = False
        self._ctx: RunContext[Any] | None = None
        self._output_call: str | None = None

    def resume(self) -> tuple[str, list[ModelMessage], DeferredToolResults] | None:
        """Its run id, its history and the answers for it, if it has run before."""
        if self.saved is None or self.frame.ctx.resumption is None:
            return None
        messages = ModelMessagesTypeAdapter.validate_json(self.saved['messages'])
        return self.saved['run_id'], messages, self.frame.ctx.resumption.results.under(f'{self.index}/')

    def forward(self, ctx: RunContext[Any], events: list[AgentStreamEvent]) -> None:
        """Pass events to the parent's stream. A sync tool's delegate calls this from another thread."""
        frame, name = self.frame, ctx.agent.name if ctx.agent else None
        if (emit := frame.parent.emit) and frame.open:
            origin: Json = {'agent_name': name, 'run_id': ctx.run_id, 'tool_call_id': frame.ctx.tool_call_id}
            tagged = [DelegateEvent(event=event, **origin) for event in events]
            if asyncio.get_running_loop() is frame.loop:
                emit(tagged)
            else:
                frame.loop.call_soon_threadsafe(emit, tagged)

    def finish(self, ctx: RunContext[Any], result: AgentRunResult[Any] | None, output_call: str | None) -> None:
        """Note how the run ended."""
        self._ctx, self._output_call = ctx, output_call
        if result and isinstance(result.output, DeferredToolRequests):
            self.requests = result.output
        if not self.done.done():
            self.done.set_result(None)

    def dump(self) -> Json:
        """What `resume` needs. Without the reply to its output call, a finished run gives its output again."""
        assert self._ctx is not None
        messages = list(self._ctx.messages)
        if self._output_call:
            parts = [part for part in messages[-1].parts if getattr(part, 'tool_call_id', '') != self._output_call]
            messages[-1] = evolve(messages[-1], parts=parts)
        stored = ModelMessagesTypeAdapter.dump_json(messages).decode()
        return {'prompt': self.prompt, 'run_id': self._ctx.run_id, 'messages': stored}


class Frame:
    """One tool call that is under way."""

    def __init__(self, ctx: RunContext[Any], parent: Parent) -> None:
        self.ctx, self.parent = ctx, parent
        self.loop = asyncio.get_running_loop()
        self.open = True
        self._delegates: list[Delegate] = []
        state = ctx.resumption and ctx.resumption.state
        self._saved: dict[str, Json] = cast(Json, state).get(STATE_KEY, {}) if isinstance(state, dict) else {}

    def adopt(self, prompt: Any) -> Delegate:
        """Register a run. It takes over the stored run with its prompt, or else the one started in its place."""
        digest = hashlib.sha256(dumps(prompt)).hexdigest()[:16]
        taken = {delegate.index for delegate in self._delegates}
        same = (int(key) for key, saved in self._saved.items() if saved['prompt'] == digest and int(key) not in taken)
        index = next(same, next(number for number in range(len(taken) + 1) if number not in taken))
        self._delegates.append(delegate := Delegate(self, index, digest, self._saved.get(str(index))))
        return delegate

    async def run(self, tool: Awaitable[Any]) -> Any:
        """Await the tool, raising `CallPaused` if it ends because a delegate is waiting."""
        token = current_frame.set(self)
        try:
            try:
                result = await tool
            except BaseException as error:
                if isinstance(error, (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit)) or not self._waiting():
                    raise
                result = None
            if self._delegates and self._waiting(result):
                await self._pause(result)
            return result
        finally:
            self.open = False
            current_frame.reset(token)

    def _waiting(self, result: Any = None) -> list[Delegate]:
        """Delegates that paused, unless they declare that output and the tool dealt with it instead of returning it."""
        value = cast(Any, result).return_value if isinstance(result, ToolReturn) else result
        returned = cast('list[Any]', value) if isinstance(value, (list, tuple)) else [getattr(value, 'output', value)]
        return [d for d in self._delegates if d.requests and (d.unwound or any(d.requests is r for r in returned))]

    async def _pause(self, result: Any) -> None:
        for delegate in self._delegates:  # `gather` leaves the others running
            await asyncio.wrap_future(delegate.done)
        requests = DeferredToolRequests()
        for delegate in self._waiting(result):
            assert delegate.requests is not None
            requests.update(delegate.requests.prefixed(f'{delegate.index}/'))
        saved = {**self._saved, **{str(delegate.index): delegate.dump() for delegate in self._delegates}}
        raise CallPaused(requests, {STATE_KEY: saved})


current_frame = ContextVar[Frame | None]('current_frame', default=None)
