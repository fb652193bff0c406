import asyncio

import pytest

from pydantic_ai import (
    Agent,
    CombinedToolset,
    ExternalToolset,
    FunctionToolset,
    RunContext,
    Tool,
    ToolDefinition,
    UserError,
    WrapperToolset,
)
from pydantic_ai.testing import TestModel
from tests.support import call, parts, scripted


def read(ctx: RunContext):
    return f'read as {ctx.tool_name}'


def write():
    return 'written'


class Tracked(FunctionToolset):
    def __init__(self, log, id, fails=False):
        super().__init__([Tool(write, name=id)], id=id, instructions=f'Use {id}.')
        self.log, self.fails = log, fails

    async def __aenter__(self):
        if self.fails:
            raise ConnectionError(self.id)
        self.log.append(f'+{self.id}')
        return self

    async def __aexit__(self, *args):
        self.log.append(f'-{self.id}')


async def test_wrappers_compose():
    toolset = FunctionToolset([read, write], metadata={'a': 1}).prefixed('fs').renamed({'look': 'fs_read'})
    toolset = toolset.with_metadata(b=2).filtered(lambda ctx, tool: tool.name != 'fs_write')
    model = scripted([call('look'), call('fs_write'), call('read')], 'ok')
    result = await Agent(model, toolsets=[toolset]).run('go')
    assert [(tool.name, tool.metadata) for tool in model.seen[0][1].function_tools] == [('look', {'a': 1, 'b': 2})]
    assert [part.content for part in parts(result.all_messages(), 'tool-return')] == ['read as read']
    assert len(parts(result.all_messages(), 'retry-prompt')) == 2


async def test_a_wrapper_subclass_sees_calls():
    class Loud(WrapperToolset):
        async def call_tool(self, name, tool_args, ctx, tool):
            return (await super().call_tool(name, tool_args, ctx, tool)).upper()

    toolset = Loud(CombinedToolset([FunctionToolset([write])]))
    assert (await Agent(TestModel()).run('go', toolsets=[toolset])).output == '{"write":"WRITTEN"}'


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'tools': [write], 'toolsets': [FunctionToolset([write], id='disk')]}, "FunctionToolset 'disk'.*the agent"),
        ({'toolsets': [FunctionToolset([read, write]).renamed({'read': 'write'})]}, "'read'.*conflicts"),
        (
            {'toolsets': [ExternalToolset([ToolDefinition(name='final_result')])], 'output_type': int},
            'output type.*External',
        ),
        ({'toolsets': [FunctionToolset([read]).prepared(lambda ctx, tools: [ToolDefinition(name='x')])]}, 'cannot add'),
        (
            {'tools': [write, Tool(read, prepare=lambda ctx, tool: ToolDefinition(name='write'))]},
            'prepared with the name',
        ),
    ],
)
async def test_name_clashes_name_their_sources(options, message):
    with pytest.raises(UserError, match=message):
        await Agent(TestModel(), **options).run('go')


async def test_lifecycle_and_instructions():
    log = []
    agent = Agent(TestModel(), instructions='Hi.', toolsets=[Tracked(log, 'a'), Tracked(log, 'b').prefixed('x')])
    async with agent:
        result = await agent.run('go')
    assert log == ['+a', '+b', '+a', '+b', '-b', '-a', '-b', '-a']
    assert result.all_messages()[0].instructions == 'Hi.\n\nUse a.\n\nUse b.'
    log.clear()
    with pytest.raises(ConnectionError):
        await agent.run('go', toolsets=[Tracked(log, 'c', fails=True)])
    assert log == ['+a', '+b', '-b', '-a']


@pytest.mark.parametrize(
    ('per_run_step', 'expected'), [(True, ['+step0', '-step0', '+step1', '-step1']), (False, ['+step0', '-step0'])]
)
async def test_dynamic_toolsets_are_entered_and_left(per_run_step, expected):
    log, agent = [], Agent(scripted(call('step0'), 'ok'))
    agent.toolset(per_run_step=per_run_step)(lambda ctx: Tracked(log, f'step{ctx.run_step}'))
    agent.toolset(lambda ctx: None)
    result = await agent.run('go')
    assert log == expected and parts(result.all_messages(), 'tool-return')[0].content == 'written'


async def test_a_tool_added_during_a_run_is_offered_next():
    toolset = FunctionToolset(max_retries=3)
    toolset.instructions(lambda: 'Grow.')

    @toolset.tool
    def grow(ctx: RunContext):
        toolset.add_function(write)
        return ctx.max_retries

    result = await Agent(scripted(call('grow'), call('write'), 'ok'), toolsets=[toolset]).run('go')
    assert [part.content for part in parts(result.all_messages(), 'tool-return')] == [3, 'written']
    with pytest.raises(TypeError, match='colour'):
        FunctionToolset(colour='red')


async def test_visiting():
    leaf, seen = FunctionToolset([write]), []
    tree = CombinedToolset([leaf.prefixed('a'), *Agent(toolsets=[lambda ctx: None]).toolsets[1:]])
    tree.apply(seen.append)
    assert seen[0] is leaf and len(seen) == 2
    replaced = tree.visit_and_replace(lambda toolset: FunctionToolset([read]) if toolset is leaf else toolset)
    assert (await Agent(TestModel(), toolsets=[replaced]).run('go')).output == '{"a_read":"read as read"}'


async def test_a_dynamic_toolset_stays_in_one_task_under_a_handler():
    tasks = set()

    class Scoped(FunctionToolset):
        async def __aenter__(self):
            tasks.add(asyncio.current_task())

        async def __aexit__(self, *args):
            tasks.add(asyncio.current_task())

    async def handler(ctx, events): ...

    await Agent(TestModel(), toolsets=[lambda ctx: Scoped([write])]).run('go', event_stream_handler=handler)
    assert len(tasks) == 1
