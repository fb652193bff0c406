"""The `everything` and `filesystem` servers from npm, which speak protocol 2025-11-25."""

import base64

import pytest
from mcp import types

from pydantic_ai import Agent, BinaryImage
from pydantic_ai.mcp import MCPToolset, StdioServerParameters
from tests.mcp.helpers import Process, answer, offered, official, until
from tests.support import call, scripted


def over_stdio(name, *args):
    return StdioServerParameters(command='node', args=[official(name), *map(str, args)])


@pytest.fixture(scope='module', params=['stdio', 'http', 'sse'])
def everything(request):
    if request.param == 'stdio':
        yield over_stdio('everything', 'stdio')
    else:
        with Process('everything', request.param) as process:
            yield process.url


async def test_results_resources_and_prompts(everything):
    async with MCPToolset(everything) as toolset:
        assert (await offered(toolset))['echo'].metadata['annotations']['readOnlyHint'] is True
        assert (await answer(toolset, 'get-sum', a=2, b=3)).content == 'The sum of 2 and 3 is 5.'
        assert (await answer(toolset, 'get-sum', a='x')).part_kind == 'retry-prompt'
        (image,) = (await answer(toolset, 'get-tiny-image')).files
        assert isinstance(image, BinaryImage) and image.data.startswith(b'\x89PNG')
        assert 'humidity' in (await answer(toolset, 'get-structured-content', location='Chicago')).content
        assert (await answer(toolset, 'get-resource-reference')).content[1].startswith('Resource 1')
        link = (await answer(toolset, 'get-resource-links', count=2)).content[2]
        assert (await toolset.read_resource(link['uri'])).startswith('Resource 2')
        assert await toolset.list_resources() and toolset.instructions
        prompt = await toolset.get_prompt('args-prompt', {'city': 'Oslo'})
        assert 'Oslo' in prompt.messages[0].content.content


async def test_what_the_server_asks_of_us(everything, tmp_path):
    progress, logs, heard, lent = [], [], [], scripted('A poem.')

    async def fill_in(message, response_type, params, context):
        return {'name': 'Ann'}

    toolset = MCPToolset(
        everything,
        sampling_model=lent,
        elicitation_handler=fill_in,
        progress_handler=lambda done, total, message: progress.append((done, total)),
        log_handler=logs.append,
        log_level='debug',
        message_handler=heard.append,
        roots=[tmp_path],
    )
    async with toolset:
        assert 'A poem.' in (await answer(toolset, 'trigger-sampling-request', prompt='Write', maxTokens=7)).content
        messages, info = lent.seen[0]
        assert [part.part_kind for message in messages for part in message.parts] == ['system-prompt', 'user-prompt']
        assert info.model_settings['max_tokens'] == 7
        assert 'Name: Ann' in (await answer(toolset, 'trigger-elicitation-request')).content[1]
        assert tmp_path.as_uri() in (await answer(toolset, 'get-roots-list')).content
        await answer(toolset, 'trigger-long-running-operation', duration=0.2, steps=2)
        await answer(toolset, 'toggle-simulated-logging')
        await until(lambda: logs and len(progress) == 2)
        await answer(toolset, 'toggle-simulated-logging')
    assert progress == [(1, 2), (2, 2)]
    assert any(isinstance(message, types.LoggingMessageNotification) for message in heard)


async def test_a_handlers_error_is_logged_and_not_sent(caplog):
    def broken(messages, params, context):
        raise RuntimeError('key sk-123')

    toolset = MCPToolset(
        over_stdio('everything', 'stdio'), sampling_handler=broken, elicitation_handler=lambda *_: None
    )
    async with toolset:
        part = await answer(toolset, 'trigger-sampling-request', prompt='Write')
        assert 'could not answer' in part.content and 'sk-123' not in part.content and 'sk-123' in caplog.text
        assert 'declined' in (await answer(toolset, 'trigger-elicitation-request')).content[0]


async def test_sampling_is_off_until_a_model_is_lent():
    toolset = MCPToolset(over_stdio('everything', 'stdio'))
    assert 'trigger-sampling-request' not in await offered(toolset)
    agent = Agent(
        scripted(call('e_trigger-sampling-request', prompt='Hi'), 'Lent.', 'Done.'), toolsets=[toolset.prefixed('e')]
    )
    agent.set_mcp_sampling_model()
    assert 'Lent.' in (await agent.run('Go')).all_messages()[2].parts[0].content


async def test_a_tool_that_must_run_as_a_task():
    part = await answer(MCPToolset(over_stdio('everything', 'stdio')), 'simulate-research-query', topic='owls')
    assert part.part_kind == 'tool-return' and 'owls' in part.content


async def test_the_server_gets_only_the_environment_that_it_is_given(monkeypatch):
    monkeypatch.setenv('OUR_SECRET', 'hunter2')
    parameters = over_stdio('everything', 'stdio').model_copy(update={'env': {'GIVEN': 'yes'}})
    environment = await MCPToolset(parameters).direct_call_tool('get-env', {})
    assert 'GIVEN' in environment and 'hunter2' not in environment


async def test_filesystem(tmp_path):
    (tmp_path / 'root').mkdir()
    note, picture = tmp_path / 'root/note.txt', tmp_path / 'root/dot.png'
    picture.write_bytes(base64.b64decode('iVBORw0KGgo='))
    async with MCPToolset(over_stdio('filesystem', tmp_path / 'root')) as toolset:
        await answer(toolset, 'write_file', path=str(note), content='héllo\n')
        assert note.read_text('utf-8') == 'héllo\n'
        assert (await answer(toolset, 'read_text_file', path=str(note))).content == {'content': 'héllo\n'}
        assert (await answer(toolset, 'read_media_file', path=str(picture))).content.data == picture.read_bytes()
        assert 'Access denied' in (await answer(toolset, 'list_directory', path=str(tmp_path))).content


async def test_sampling_counts_in_the_runs_usage(everything):
    model = scripted(call('trigger-sampling-request', prompt='Hi'), 'Done.')
    result = await Agent(model, toolsets=[MCPToolset(everything, sampling_model=scripted('Lent.'))]).run('Go')
    assert result.usage.requests == 3
