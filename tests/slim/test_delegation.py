import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from pydantic_ai import Agent, DelegateEvent, RunContext, Tool, UsageLimitExceeded, UsageLimits, UserError
from pydantic_ai.capabilities import AbstractCapability, SubAgents, ThreadExecutor
from pydantic_ai.testing import TestModel
from tests.support import call, parts, scripted


@pytest.mark.parametrize('style', ['implicit', 'shared', 'added by hand'])
async def test_usage_counts_once(style):
    inner = Agent(TestModel(), tools=[Tool(lambda: 1, name='one')])

    async def work(ctx: RunContext):
        result = await inner.run('go', usage=ctx.usage if style == 'shared' else None)
        if style == 'added by hand':
            ctx.usage.incr(result.usage)
        return result.usage.requests

    result = await Agent(TestModel(), tools=[work]).run('go')
    assert (result.usage.requests, result.usage.tool_calls) == (4, 2)
    assert result.output == ('{"work":3}' if style == 'shared' else '{"work":2}')


async def test_limits_hold_for_parallel_delegates():
    inner = Agent(model := scripted(*['ok'] * 100))

    async def work():
        await asyncio.gather(*(inner.run('go') for _ in range(100)))

    with pytest.raises(UsageLimitExceeded):
        await Agent(TestModel(), tools=[work]).run('go', usage_limits=UsageLimits(request_limit=5))
    assert len(model.seen) == 4


async def test_the_default_limit_leaves_room_for_many_delegates_but_not_for_recursion():
    inner, agent = Agent(TestModel()), Agent(TestModel())

    async def fan_out():
        await asyncio.gather(*(inner.run('go') for _ in range(100)))

    @agent.tool_plain
    async def again():
        await agent.run('go')

    assert (await Agent(TestModel(), tools=[fan_out]).run('go')).usage.requests == 102
    with pytest.raises(UsageLimitExceeded, match='20 deep'):
        await agent.run('go')


class Instant(ThreadPoolExecutor):
    """Its work is over before the loop goes on, as a quick tool's can be."""

    def submit(self, *arguments):
        wait([job := super().submit(*arguments)])
        return job


@pytest.mark.parametrize(
    ('sync', 'executor'), [(False, ThreadPoolExecutor), (True, ThreadPoolExecutor), (True, Instant)]
)
async def test_events_are_tagged_with_their_origin(sync, executor):
    inner = Agent(scripted('Inner.'), name='helper')

    async def work():
        return (await inner.run('go')).output

    tool = Tool((lambda: inner.run_sync('go').output) if sync else work, name='work')
    with executor() as threads:
        outer = Agent(scripted(call('work', 'w'), 'Outer.'), tools=[tool], capabilities=[ThreadExecutor(threads)])
        events = [event async for event in outer.run_stream_events('go')]
    tagged = [event for event in events if isinstance(event, DelegateEvent)]
    assert {(event.agent_name, event.tool_call_id) for event in tagged} == {('helper', 'w')}
    assert tagged[0].event.part.content == 'Inner.'
    assert events[events.index(tagged[-1]) + 1].event_kind == 'function_tool_result'


async def test_sub_agents_get_the_deps_the_model_and_capabilities_that_reach_them():
    runs = []

    class Audit(AbstractCapability):
        reaches_delegates = True

        async def before_run(self, ctx):
            runs.append(ctx.agent.name)

    poet = Agent(name='poet', description='Writes verse.', instructions=lambda ctx: f'For {ctx.deps}.')
    model = scripted(
        call('delegate_task', agent_name='nobody', task='x'),
        call('delegate_task', agent_name='poet', task='Ode'),
        'O!',
        'Done.',
    )
    boss = Agent(model, name='boss', capabilities=[SubAgents([poet]), Audit()], max_concurrency=1)
    result = await boss.run('go', deps='Ann')
    assert '- poet: Writes verse.' in model.seen[0][1].function_tools[0].description
    assert (model.seen[2][1].instructions, parts(result.all_messages(), 'tool-return')[0].content) == ('For Ann.', 'O!')
    assert runs == ['boss', 'poet']


def test_sub_agents_need_names():
    with pytest.raises(UserError, match='name'):
        SubAgents([Agent('test')])


async def test_a_delegates_concurrency_limit_holds():
    running, peak = set(), []

    async def wait(ctx: RunContext):
        running.add(ctx.run_id)
        await asyncio.sleep(0.01)
        peak.append(len(running))
        running.remove(ctx.run_id)

    inner = Agent(TestModel(), tools=[wait], max_concurrency=1)

    async def work():
        await asyncio.gather(*(inner.run('go') for _ in range(4)))

    await Agent(TestModel(), tools=[work]).run('go')
    assert peak == [1] * 4


async def test_a_raised_limit_holds_for_delegates_that_share_the_usage():
    async def work(ctx: RunContext):
        for _ in range(60):
            await Agent(TestModel()).run('go', usage=ctx.usage)

    result = await Agent(TestModel(), tools=[work]).run('go', usage_limits=UsageLimits(request_limit=500))
    assert result.usage.requests == 62


async def test_cancelling_stops_a_sync_tools_delegate():
    started = threading.Event()

    async def forever():
        started.set()
        await asyncio.Event().wait()

    inner = Agent(TestModel(), tools=[forever])
    task = asyncio.create_task(Agent(TestModel(), tools=[Tool(lambda: inner.run_sync('go'), name='ask')]).run('go'))
    await asyncio.to_thread(started.wait)
    task.cancel()
    await asyncio.wait([task], timeout=30)
    assert task.cancelled()
