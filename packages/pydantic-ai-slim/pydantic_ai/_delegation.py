"""Ties the runs that a tool starts to the run that called the tool.

A delegate's usage and events flow upward. If it pauses, so does the call: the delegates' histories are stored with
it, and when the tool runs again, each run that it starts picks up its own stored history instead of starting over.
"""

from __future__ import annotations

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from ._deferred import DeferredToolRequests, DeferredToolResults
from ._json import Json
from ._meter import Meter
from ._run_context import RunContext
from ._stored_runs import ADVICE, StoredRun, claim, identify, store_runs
from .exceptions import CallPaused, UserError
from .messages import AgentStreamEvent, DelegateEvent, ToolReturn

if TYPE_CHECKING:
    from ._loop.run import Run
    from .capabilities import AbstractCapability

STATE_KEY = '__delegates__'
MAX_WAIT_FOR_PAUSED = 3


class DelegatePaused(BaseException):
    """Unwinds a tool whose delegate has paused. Like a cancellation, it passes `except Exception`."""


@dataclass(repr=False, eq=False)
class Parent:
    """What a run offers to the runs that its tools start."""

    meter: Meter | None = None
    handed_down: Sequence[AbstractCapability[Any]] = ()
    emit: Callable[[list[Any]], None] | None = None
    """Where their events go, if anybody is listening."""
    limiters: tuple[object, ...] = ()
    """The concurrency limiters in which it and the runs above it hold a place."""


class Delegate:
    """One run that a tool started."""

    def __init__(self, frame: Frame, run: Run, identity: Json, key: str, saved: StoredRun | None) -> None:
        self.frame, self.run, self.identity, self.key, self.saved = frame, run, identity, key, saved
        self.done: Future[None] | None = None
        """Set when the run starts."""
        self.unwound = False
        """Whether its pause was raised in the tool, instead of being given to it as the output."""

    @property
    def answers(self) -> DeferredToolResults | None:
        """The answers that are meant for it."""
        resumption = self.frame.ctx.resumption
        return resumption and resumption.results.under(f'{self.key}/')

    @property
    def requests(self) -> DeferredToolRequests | None:
        """What it is waiting for, if it has paused."""
        output = self.run.result and self.run.result.output
        return output if isinstance(output, DeferredToolRequests) else None

    def forward(self, events: list[AgentStreamEvent]) -> None:
        """Pass events to the parent's stream. A sync tool's delegate calls this from another thread."""
        frame, ctx = self.frame, self.run.ctx
        if (emit := frame.parent.emit) and frame.open:
            name = ctx.agent.name if ctx.agent else None
            origin: Json = {'agent_name': name, 'run_id': ctx.run_id, 'tool_call_id': frame.ctx.tool_call_id}
            tagged = [DelegateEvent(event=event, **origin) for event in events]
            if asyncio.get_running_loop() is frame.loop:
                emit(tagged)
            else:
                frame.loop.call_soon_threadsafe(emit, tagged)


class Frame:
    """One tool call that is under way."""

    def __init__(self, ctx: RunContext[Any], parent: Parent) -> None:
        self.ctx, self.parent = ctx, parent
        self.loop = asyncio.get_running_loop()
        self.open, self.paused = True, False
        self._delegates: list[Delegate] = []
        state = ctx.resumption and ctx.resumption.state
        self._saved: dict[str, Json] = cast(Json, state).get(STATE_KEY, {}) if isinstance(state, dict) else {}
        self._unclaimed = list(self._saved)
        self._keys = itertools.count(1 + max(map(int, self._saved), default=-1))

    def adopt(self, run: Run) -> Delegate:
        """Register a run, with what it had done if it is running again."""
        identity = identify(run, self.ctx)
        if key := claim(identity, self._saved, self._unclaimed):
            self._unclaimed.remove(key)
        saved = StoredRun.load(self._saved[key]) if key else None
        self._delegates.append(delegate := Delegate(self, run, identity, key or str(next(self._keys)), saved))
        return delegate

    async def admit(self, delegate: Delegate) -> None:
        """Let a run start. A new one waits for those that paused, or it might be one of them starting over."""
        deadline = time.monotonic() + MAX_WAIT_FOR_PAUSED
        while not delegate.saved and any(self._saved[key]['waiting'] for key in self._unclaimed):
            if time.monotonic() > deadline:
                raise UserError(f'A paused tool did not start the run that it paused in, but another. {ADVICE}')
            await asyncio.sleep(0.01)
        if self.paused:
            raise DelegatePaused
        delegate.done = Future()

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
            self.open, self._delegates = False, []
            current_frame.reset(token)

    def _waiting(self, result: Any = None) -> list[Delegate]:
        """Delegates that paused, unless they declare that output and the tool dealt with it instead of returning it."""
        value = cast(Any, result).return_value if isinstance(result, ToolReturn) else result
        returned = cast('list[Any]', value) if isinstance(value, (list, tuple)) else [getattr(value, 'output', value)]
        return [d for d in self._delegates if d.requests and (d.unwound or any(d.requests is r for r in returned))]

    async def _pause(self, result: Any) -> None:
        self.paused = True  # `gather` leaves its other tasks going: those under way finish, and no more start
        for delegate in self._delegates:
            if delegate.done:
                await asyncio.shield(asyncio.wrap_future(delegate.done))
        requests = DeferredToolRequests()
        for delegate in self._waiting(result):
            assert delegate.requests is not None
            requests.update(delegate.requests.prefixed(f'{delegate.key}/'))
        started = [delegate for delegate in self._delegates if delegate.done]
        raise CallPaused(requests, {STATE_KEY: {**self._saved, **store_runs(started)}})


current_frame = ContextVar[Frame | None]('current_frame', default=None)
