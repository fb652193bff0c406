import pytest

from pydantic_ai import Agent, UserError
from pydantic_ai.capabilities import MCP
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from tests.mcp.helpers import offered, serving
from tests.mcp.sample_server import build
from tests.support import API_KEY, call, chat, scripted


@pytest.fixture(scope='module')
def remote():
    server = build()
    server.add_tool(lambda: 'dotted', 'a.b')
    app, requests = server.streamable_http_app(), []

    async def recording(scope, receive, send):
        requests.append(dict(scope.get('headers', ())).get(b'mcp-method'))
        await app(scope, receive, send)

    with serving(recording) as host:
        yield f'http://{host}/mcp', requests


async def test_we_connect_by_default(remote):
    capability = MCP(remote[0], authorization_token='t', allowed_tools=['header', 'a.b'], description='Our server.')
    model = scripted(call('header', name='authorization'), 'Done.')
    result = await Agent(model, capabilities=[capability]).run('Go')
    info = model.seen[0][1]
    assert ([tool.name for tool in info.function_tools], info.instructions) == (['header', 'a_b'], 'Our server.')
    assert result.all_messages()[2].parts[0].content == 'Bearer t'


async def test_a_provider_that_can_connect_does_so_alone(remote, server):
    url, requests = remote
    text = {'type': 'message', 'id': 'm', 'role': 'assistant', 'content': [{'type': 'output_text', 'text': 'Done.'}]}
    server.play({'id': 'r', 'status': 'completed', 'output': [text]})
    model = OpenAIResponsesModel('gpt-5.2', provider=OpenAIProvider(base_url=server.url, api_key=API_KEY))
    requests.clear()
    async with Agent(model, capabilities=[MCP(url, native=True, id='docs', allowed_tools=['add'])]) as agent:
        await agent.run('Go')
    (tool,) = server.sent['tools']
    assert (tool['server_label'], tool['server_url'], tool['allowed_tools'], requests) == ('docs', url, ['add'], [])


async def test_we_stand_in_for_any_other_on_one_connection(remote, server):
    url, requests = remote
    server.play(chat(call('add', a=1, b=2)), chat('Done.'))
    requests.clear()
    await Agent(server.chat_model(), capabilities=[MCP(url, native=True, allowed_tools=['add'])]).run('Go')
    assert [tool['function']['name'] for tool in server.sent['tools']] == ['add']
    assert (server.sent['messages'][-1]['content'], requests.count(b'server/discover')) == ('3', 1)


async def test_a_local_server():
    assert list(await offered(capabilities=[MCP(local=build(), allowed_tools=['add'])])) == ['add']


async def test_a_spec_can_name_only_a_url(remote):
    model = scripted(call('add', a=1, b=2), 'Done.')
    result = await Agent.from_spec({'capabilities': [{'MCP': remote[0]}]}, model=model).run('Go')
    assert result.all_messages()[2].parts[0].content == 3
    for arguments in 'server.py', {'url': remote[0], 'local': 'server.py'}:
        with pytest.raises(UserError):
            Agent.from_spec({'capabilities': [{'MCP': arguments}]})


@pytest.mark.parametrize('options', [{}, {'native': True}, {'url': 'http://127.0.0.1/mcp', 'local': False}])
def test_nothing_to_connect_to(options):
    with pytest.raises(UserError, match='MCP needs'):
        MCP(**options)
