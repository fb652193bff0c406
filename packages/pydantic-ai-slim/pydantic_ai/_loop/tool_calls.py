"""Gives each call of one response a result, or a reason to wait."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from .._deferred import DeferredToolResults, Resumption, ToolDenied
from .._json import Json, snapshot
from .._threads import deliver_cancellation, stop
from .._utils import evolve
from ..exceptions import ApprovalRequired, CallDeferred, CallPaused, ModelRetry, ToolFailed, ToolRetryError
from ..history import Pending, Result, interrupted, last_exchange, read_pending, requests_of, write_pending
from ..messages import (
    FunctionToolCallEvent,
    FunctionToolResultEvent,
    ModelRequest,
    ModelRequestPart,
    OutputToolCallEvent,
    OutputToolResultEvent,
    RetryPromptPart,
    ToolCallPart,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
)
from ..tool_manager import ValidatedToolCall
from .nodes import End, FinalResult, ModelRequestNode, NodeResult

if TYPE_CHECKING:
    from .run import Run

ACCEPTED = 'Final result processed.'
NOT_NEEDED = 'Not used: the run already has its final result.'
TOO_EARLY = 'Not used: other calls of the same turn did not succeed. See their results, and then answer again.'
NOT_APPROVED = 'The call was not approved: the user sent a new message instead.'
NOT_COMPLETED = 'The call was not completed: the user sent a new message instead.'


class ToolCalls:
    """The calls that a response left open."""

    def __init__(self, run: Run, calls: list[ToolCallPart], resumed: bool = False) -> None:
        self._run, self.calls, self._resumed = run, calls, resumed
        self._results: dict[str, Result] = {}
        self._extras: dict[str, Any] = {}
        self._pending = read_pending(run.messages) if resumed else {}
        self._announced: set[str] = set()
        self._outputs: list[ToolCallPart] = []
        self._final: FinalResult[Any] | None = None
        self._prompt: Sequence[ModelRequestPart] = ()

    async def handle(self, prompt: Sequence[ModelRequestPart]) -> NodeResult:
        """Deal with the calls. With a new prompt, only those that were answered run, and the rest are closed."""
        run, self._prompt = self._run, prompt
        run.manager.parent.emit = run.events.emit if run.events.wanted_from_delegates else None
        functions = self.calls
        if run.output.schema.tools and not prompt:
            self._outputs = [call for call in self.calls if self._kind(call) == 'output']
            functions = [call for call in self.calls if self._kind(call) != 'output']
        if run.plan.end_strategy == 'early':
            await self._take_output()
        if not self._final and functions:
            await self._run_functions(functions, run.ctx.deferred_tool_results if self._resumed else None)
            while self._pending and not prompt and (answers := await self._ask_handlers()):
                await self._run_functions([call for call in functions if call.tool_call_id in self._pending], answers)
        if (
            self._outputs
            and not self._pending
            and not any(r.part_kind == 'retry-prompt' for r in self._results.values())
        ):
            await self._take_output()
        if len(self._results) < len(self.calls):
            self._close_the_rest()

        run.calls = None
        if self._pending:
            self._record()
            return End(FinalResult(requests_of(self.calls, self._pending)))
        if self._final:
            self._record()
            return End(self._final)
        run.unsent = self._request()
        return ModelRequestNode(run.unsent)

    def abandon(self) -> None:
        """The run has failed. Keep the finished results and the reasons to wait, and mark the rest interrupted."""
        for call in self.calls:
            if call.tool_call_id not in self._results and call.tool_call_id not in self._pending:
                self._results[call.tool_call_id] = interrupted(call)
        self._record()

    def _kind(self, call: ToolCallPart) -> str | None:
        definition = self._run.manager.get_tool_def(call.tool_name)
        return definition and definition.kind

    async def _ask_handlers(self) -> DeferredToolResults | None:
        requests = requests_of(self.calls, self._pending)
        answers = await self._run.manager.resolve_deferred_tool_calls(requests)
        return answers if answers and requests.remaining(answers) != requests else None

    async def _run_functions(self, calls: list[ToolCallPart], answers: DeferredToolResults | None) -> None:
        manager, ready = self._run.manager, list[ValidatedToolCall[Any]]()
        for call in calls:
            if answers and (validated := await self._answered(call, answers)):
                ready.append(validated)
            elif not (self._prompt or call.tool_call_id in self._pending or call.tool_call_id in self._results):
                ready.append(await manager.validate_tool_call(call))
        if self._run.events.wanted:
            await self._announce(ready)
        if len(ready) > 1:
            self._run.meter.check_calls(sum(one.args_valid and not one.deferral for one in ready))
        mode = manager.get_parallel_execution_mode()
        if len(ready) > 1 and mode != 'sequential' and not any(manager.is_sequential(one.call) for one in ready):
            await self._in_parallel(ready, ordered=mode == 'parallel_ordered_events')
            return
        for validated in ready:
            await self._execute(validated, report=True)
            await deliver_cancellation()

    async def _in_parallel(self, ready: list[ValidatedToolCall[Any]], ordered: bool) -> None:
        tasks = [asyncio.ensure_future(self._execute(validated, report=not ordered)) for validated in ready]

        async def report_in_order() -> None:
            for task, validated in zip(tasks, ready, strict=True):
                await asyncio.wait([task])
                self._report(validated.call)

        everything = [*tasks, asyncio.ensure_future(report_in_order())] if ordered else tasks
        try:
            finished, _ = await asyncio.wait(everything, return_when=asyncio.FIRST_EXCEPTION)
        except asyncio.CancelledError:
            await stop(*everything)
            raise
        if failed := [task for task in tasks if task in finished and (task.cancelled() or task.exception())]:
            await stop(*everything)
            failed[0].result()

    async def _answered(self, call: ToolCallPart, answers: DeferredToolResults) -> ValidatedToolCall[Any] | None:
        """Apply the answer to a call, if it has one of the right kind. Gives the call if it is now to run."""
        id, manager = call.tool_call_id, self._run.manager
        reason = self._pending.get(id)
        if reason and reason.inner:
            if reason.inner.remaining(inner := answers.under(f'{id}/')) == reason.inner:
                return None
            call = evolve(call, args=reason.args or call.args)
            resumption = Resumption(reason.state, inner)
            return await manager.validate_tool_call(
                call, approved=reason.approved, metadata=reason.metadata, resumption=resumption
            )
        # A history from elsewhere does not say what a call waits for, so its tool has to.
        kind = reason.kind if reason else {'unapproved': 'approval', 'external': 'call'}.get(self._kind(call) or '')
        if kind != 'call' and (decision := answers.decision(id)):
            if isinstance(decision, ToolDenied):
                return self._finish(call, ToolReturnPart(call.tool_name, decision.message, id, outcome='denied'))
            if decision.override_args is not None:
                call = self._with_arguments(call, decision.override_args)
            return await manager.validate_tool_call(call, approved=True, metadata=answers.metadata.get(id))
        if kind != 'approval' and id in answers.calls:
            self._finish(call, self._part(call, answers.calls[id]))
        return None

    def _with_arguments(self, call: ToolCallPart, args: Json) -> ToolCallPart:
        """Show the edited arguments in this run's history, or the model would believe that its own were used."""
        messages, edited = self._run.messages, evolve(call, args=args)
        index = len(messages) - len(last_exchange(messages))
        parts = [edited if part is call else part for part in messages[index].parts]
        if self._run.new_messages and self._run.new_messages[-1] is messages[index]:
            cast(Any, messages[index]).parts = parts
        else:
            messages[index] = evolve(messages[index], parts=parts)
        return edited

    async def _execute(self, validated: ValidatedToolCall[Any], report: bool) -> None:
        call, ctx = validated.call, validated.ctx
        id = call.tool_call_id
        self._pending.pop(id, None)
        try:
            value = await self._run.manager.execute_tool_call(validated)
        except ToolRetryError as error:
            self._finish(call, error.tool_retry, report)
        except ToolFailed as failure:
            self._finish(call, self._part(call, failure), report)
        except (ApprovalRequired, CallDeferred) as wait:
            self._pending[id] = Pending('approval' if isinstance(wait, ApprovalRequired) else 'call', wait.metadata)
        except CallPaused as wait:
            approved, args = ctx.tool_call_approved, call.args_as_dict() if ctx.tool_call_approved else None
            self._pending[id] = Pending('inner', ctx.tool_call_metadata, wait.requests, wait.state, approved, args)
        else:
            if call in self._outputs:
                self._finish(call, self._part(call, NOT_NEEDED if self._final else ACCEPTED), report)
                self._final = self._final or FinalResult(value, call.tool_name, id)
            else:
                self._finish(call, self._part(call, value), report)

    async def _take_output(self) -> None:
        for call in self._outputs:
            if call.tool_call_id in self._results or (self._final and self._run.plan.end_strategy != 'exhaustive'):
                continue
            await self._run_functions([call], self._run.ctx.deferred_tool_results if self._resumed else None)

    def _close_the_rest(self) -> None:
        for call in self.calls:
            id = call.tool_call_id
            if id in self._results or (id in self._pending and not (self._prompt or self._final)):
                continue
            if self._final:
                part = ToolReturnPart(call.tool_name, NOT_NEEDED, id)
            elif not self._prompt:
                part = ToolReturnPart(call.tool_name, TOO_EARLY, id, outcome='failed')
            elif (id in self._pending and self._pending[id].kind != 'call') or self._kind(call) == 'unapproved':
                part = ToolReturnPart(call.tool_name, NOT_APPROVED, id, outcome='denied')
            elif id in self._pending:
                part = ToolReturnPart(call.tool_name, NOT_COMPLETED, id, outcome='failed')
            else:
                part = interrupted(call)
            self._finish(call, part)

    def _part(self, call: ToolCallPart, value: Any) -> Result:
        """The part for what a tool returned, or for an outside result."""
        name, id, metadata = call.tool_name, call.tool_call_id, None
        if type(value) is not str:
            if isinstance(value, ModelRetry):
                return RetryPromptPart.from_error(value, tool_name=name, tool_call_id=id)
            if isinstance(value, ToolFailed):
                return ToolReturnPart(name, value.message, id, outcome='failed')
            if isinstance(value, (RetryPromptPart, ToolReturnPart)):
                return evolve(value, tool_name=name, tool_call_id=id)
            if isinstance(value, ToolReturn):
                self._extras[id], metadata, value = value.content, value.metadata, cast(Any, value).return_value
            value = snapshot(value)  # the history must not change when the tool's data does
        return ToolReturnPart(name, value, id, metadata=metadata)

    def _finish(self, call: ToolCallPart, part: Result, report: bool = True) -> None:
        self._pending.pop(call.tool_call_id, None)
        self._results[call.tool_call_id] = part
        if report and self._run.events.wanted:
            self._report(call)

    async def _announce(self, ready: list[ValidatedToolCall[Any]]) -> None:
        for validated in ready:
            self._emit_call(validated.call, validated.args_valid)
        await self._run.events.flush()

    def _emit_call(self, call: ToolCallPart, valid: bool | None) -> None:
        if call.tool_call_id not in self._announced:
            self._announced.add(call.tool_call_id)
            event = OutputToolCallEvent if call in self._outputs else FunctionToolCallEvent
            self._run.events.emit([event(call, args_valid=valid)])

    def _report(self, call: ToolCallPart) -> None:
        if part := self._results.get(call.tool_call_id):
            self._emit_call(call, None)
            event = OutputToolResultEvent if call in self._outputs else FunctionToolResultEvent
            self._run.events.emit([event(part, content=self._extras.get(call.tool_call_id))])

    def _request(self) -> ModelRequest:
        ids = [call.tool_call_id for call in self.calls if call.tool_call_id in self._results]
        extras = [UserPromptPart(self._extras[id]) for id in ids if self._extras.get(id)] if self._extras else ()
        return ModelRequest([*(self._results[id] for id in ids), *extras, *self._prompt])

    def _record(self) -> None:
        """End the history here. The reasons to wait go on its last message, which must be this run's own."""
        run, request = self._run, self._request()
        if request.parts or not run.new_messages:
            run.record(request)
        if self._pending:
            write_pending(run.new_messages[-1], self._pending)
            run.messages[-1].metadata = run.new_messages[-1].metadata
