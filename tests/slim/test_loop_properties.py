"""For any script of replies, failures, pauses and cancellations, every view of a run leaves the same whole history."""

import asyncio
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    ModelAPIError,
    ModelMessagesTypeAdapter,
    ModelRetry,
    RunContext,
    ToolFailed,
    capture_run_messages,
)
from pydantic_ai.history import open_calls, pending_requests
from tests.support import call, parts, scripted

ACTIONS = ['ok', 'ok', 'retry', 'fail', 'approve', 'defer', 'invalid', 'unknown', 'crash', 'cancel']
steps = st.tuples(st.booleans(), st.lists(st.sampled_from(ACTIONS), max_size=4)) | st.just('outage')


async def run(agent, *args, **options):
    return (await agent.run(*args, **options)).output


async def run_with_handler(agent, *args, **options):
    async def handler(ctx, events):
        async for _ in events:
            pass

    return await run(agent, *args, event_stream_handler=handler, **options)


async def run_stream(agent, *args, **options):
    async with agent.run_stream(*args, **options) as stream:
        return [output async for output in stream.stream_output(debounce_by=None)][-1]


async def run_stream_events(agent, *args, **options):
    return [event async for event in agent.run_stream_events(*args, **options)][-1].result.output


async def iterate(agent, *args, **options):
    async with agent.iter(*args, **options) as nodes:
        async for node in nodes:
            if not Agent.is_end_node(node):
                async with node.stream(nodes.ctx):
                    pass
    return nodes.result.output


async def run_sync(agent, *args, **options):
    return agent.run_sync(*args, **options).output


async def run_stream_sync(agent, *args, **options):
    return agent.run_stream_sync(*args, **options).get_output()


def build(script, executed, cancel):
    async def act(ctx: RunContext, action: str):
        if action == 'approve' and not ctx.tool_call_approved:
            raise ApprovalRequired
        executed[ctx.tool_call_id] += 1
        if action == 'cancel':
            cancel()
            await asyncio.Event().wait()
        errors = {'retry': ModelRetry('r'), 'fail': ToolFailed('f'), 'defer': CallDeferred(), 'crash': KeyError()}
        if action in errors:
            raise errors[action]
        return action

    def reply(step):
        if step == 'outage':
            return ModelAPIError('m', 'down')
        preamble, actions = step
        calls = [call('nope' if a == 'unknown' else 'act', 'id', action=[] if a == 'invalid' else a) for a in actions]
        return ['Text.'] * preamble + calls

    model = scripted(*map(reply, script), *['End.'] * 20)
    return Agent(model, tools=[act], output_type=[str, DeferredToolRequests], retries=2)


async def converse(view, script):
    """Resume after every pause, answering one call at a time, and after every failure."""
    executed, history, outcomes, task = Counter(), [], [], None
    agent, answers = build(script, executed, lambda: task.cancel()), None
    while not outcomes or outcomes[-1] != 'answer':
        with capture_run_messages() as captured:
            options = {'message_history': history, 'deferred_tool_results': answers}
            task = asyncio.create_task(view(agent, None if history else 'go', **options))
        await asyncio.wait([task])
        history = ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(captured))
        waiting = pending_requests(history) or DeferredToolRequests()
        pending = [one.tool_call_id for one in waiting.approvals + waiting.calls]

        results = [
            p.tool_call_id for p in parts(history, 'tool-return') + parts(history, 'retry-prompt') if p.tool_name
        ]
        assert sorted(results + pending) == sorted(one.tool_call_id for one in parts(history, 'tool-call'))
        assert sorted(pending) == sorted(one.tool_call_id for one in open_calls(history))
        assert set(executed.values()) <= {1}

        if task.cancelled() or task.exception():
            outcomes.append('cancelled' if task.cancelled() else type(task.exception()).__name__)
        else:
            outcomes.append('answer' if isinstance(task.result(), str) else 'paused')
        if waiting.approvals:
            answers = waiting.build_results(approvals={pending[0]: True})
        else:
            answers = waiting.build_results(calls=dict.fromkeys(pending[:1], 'outside'))
    return outcomes, [[(p.part_kind, str(getattr(p, 'content', ''))) for p in message.parts] for message in history]


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.lists(steps, max_size=4))
def test_every_view_gives_the_same_history(script):
    views = [run_with_handler, run_stream, run_stream_events, iterate]
    if 'cancel' not in str(script):  # sync code cannot be cancelled
        views += [run_sync, run_stream_sync]
    expected = asyncio.run(converse(run, script))
    for view in views:
        assert asyncio.run(converse(view, script)) == expected, view.__name__
