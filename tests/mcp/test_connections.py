"""Sharing, death and credentials."""

import asyncio
import os
import signal
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar

import httpx
import httpx2
import pytest
import trustme
from mcp.client.sse import sse_client
from starlette.responses import Response

from pydantic_ai import Agent, ToolFailed, UserError
from pydantic_ai.mcp import MCPError, MCPToolset, StdioServerParameters
from pydantic_ai.models.test import TestModel
from tests.mcp.helpers import SAMPLE, Process, alive, answer, offered, serving, until
from tests.mcp.sample_server import build
from tests.support import Reply, call, scripted


def python(code):
    return StdioServerParameters(command=sys.executable, args=['-c', code])


async def test_staggered_runs_share_one_process_which_ends_with_the_last():
    toolset = MCPToolset(SAMPLE)

    async def run(number):
        await asyncio.sleep(number * 0.02)
        return (await answer(toolset, 'pid', wait=0.3 + number * 0.05)).content

    (pid,) = set(await asyncio.gather(*map(run, range(10))))
    assert not alive(pid)


async def test_cancelling_the_run_that_connects_spares_the_others():
    toolset = MCPToolset(SAMPLE)
    first, second = (asyncio.create_task(answer(toolset, 'add', a=1, b=1)) for _ in range(2))
    await asyncio.sleep(0.05)
    first.cancel()
    assert (await second).content == 2


def test_one_toolset_on_many_loops_and_threads():
    agent = Agent(TestModel(call_tools=['point']), toolsets=[MCPToolset(build())])
    with ThreadPoolExecutor(4) as threads:
        outputs = [result.output for result in threads.map(agent.run_sync, ['Go'] * 8)]
    outputs += [asyncio.run(agent.run('Go')).output for _ in range(2)]
    assert set(outputs) == {'{"point":{"x":1}}'}


async def test_a_lost_call_is_not_replayed_and_the_next_one_reconnects(tmp_path):
    log = tmp_path / 'log'
    model = scripted(call('crash', log=str(log)), call('add', a=1, b=1), 'Done.')
    messages = (await Agent(model, toolsets=[MCPToolset(SAMPLE)]).run('Go')).all_messages()
    lost = messages[2].parts[0]
    assert lost.outcome == 'failed' and "'sample_server.py' was lost" in lost.content
    assert 'private detail' not in lost.content
    assert (messages[4].parts[0].content, log.read_text()) == (2, 'called\n')


@pytest.mark.parametrize('noticed', [True, False])
async def test_a_server_that_dies_between_runs_costs_no_call(noticed):
    toolset = MCPToolset(SAMPLE)
    async with Agent(toolsets=[toolset]):
        first = (await answer(toolset, 'pid')).content
        os.kill(first, signal.SIGKILL)
        if noticed:
            await until(lambda: not toolset.is_running)
        while alive(first):  # blocks the loop
            pass
        second = (await answer(toolset, 'pid')).content
        assert second != first and alive(second)
    assert not alive(second)


@pytest.mark.parametrize('transport', ['http', 'sse'])
@pytest.mark.parametrize(('kind', 'tool'), [('sample', 'add'), ('everything', 'get-sum')])
async def test_a_restarted_http_server_costs_no_call(kind, tool, transport):
    with Process(kind, transport) as process:
        async with MCPToolset(process.url) as toolset:
            await answer(toolset, tool, a=1, b=1)
            await process.restart()
            part = await answer(toolset, tool, a=20, b=22)
            assert part.outcome == 'success' and '42' in str(part.content)


@pytest.mark.parametrize('transport', ['http', 'sse'])
async def test_an_http_server_that_dies_in_a_call(transport, tmp_path):
    with Process('sample', transport) as process:
        async with MCPToolset(process.url) as toolset:
            with pytest.raises(ToolFailed, match='was lost during the request'):
                await toolset.direct_call_tool('crash', {'log': str(tmp_path / 'log')})
            await process.restart()
            assert await toolset.direct_call_tool('add', {'a': 1, 'b': 1}) == 2
    assert (tmp_path / 'log').read_text() == 'called\n'


async def test_what_the_server_started_ends_with_it():
    grandchild = (await answer(MCPToolset(SAMPLE), 'spawn')).content
    await until(lambda: not alive(grandchild))


def test_a_toolset_left_open_ends_with_its_loop():
    async def leave_open():
        toolset = await MCPToolset(SAMPLE).__aenter__()
        return await toolset.direct_call_tool('pid', {})

    assert not alive(asyncio.run(leave_open()))


async def test_a_server_that_never_answers_and_ignores_signals_is_killed():
    code = 'import os, signal, time; signal.signal(15, signal.SIG_IGN); print(os.getpid(), flush=True); time.sleep(600)'
    with pytest.raises(MCPError, match=r"'mute' could not be connected to: no answer within 0\.5 seconds") as raised:
        await MCPToolset(python(code), id='mute', init_timeout=0.5).list_tools()
    assert not alive(int(raised.value.stderr))


async def test_a_failed_start_names_the_server_and_the_cause():
    broken = MCPToolset(python('raise SystemExit("no database")'), id='broken')
    with pytest.raises(MCPError, match=r"(?s)'broken' could not be connected to: it exited with status 1.*no database"):
        await offered(MCPToolset(build()), broken)
    with pytest.raises(MCPError, match=r"'no-such-program' could not be connected to: FileNotFoundError"):
        await offered(MCPToolset(StdioServerParameters(command='no-such-program')))


async def test_an_endless_message_is_refused():
    with pytest.raises(MCPError, match='a message of over 64 MiB'):
        await MCPToolset(python('import sys; print("x" * 2**26 + "x" * 2**20, end=""); sys.stdin.read()')).list_tools()


async def test_a_gateway_error_does_not_invite_a_repeat():
    app = build().streamable_http_app()

    async def gateway(scope, receive, send):
        failing = dict(scope.get('headers', ())).get(b'mcp-method') == b'tools/call'
        await (Response(status_code=504) if failing else app)(scope, receive, send)

    with serving(gateway) as host:
        part = await answer(MCPToolset(f'http://{host}/mcp'), 'point')
    assert part.outcome == 'failed' and 'HTTP status 504' in part.content


async def test_an_optional_server_is_tried_once_in_each_run(caplog):
    broken = MCPToolset(python('pass'), id='broken', optional=True, include_instructions=True)
    for _ in range(2):
        agent = Agent(scripted(call('add', a=1, b=1), 'Done.'), toolsets=[broken, MCPToolset(build())])
        assert (await agent.run('Go')).output == 'Done.'
    assert caplog.text.count("'broken' could not be connected to") == 2


async def test_an_error_in_the_run_is_not_wrapped():
    with pytest.raises(KeyError):
        await Agent(scripted(KeyError()), toolsets=[MCPToolset(build())]).run('Go')


@pytest.mark.parametrize('path', ['/key-in-path/mcp?key=1', '/key-in-path/sse'])
async def test_a_refusal_gives_the_status_and_no_secret(server, path):
    server.play(Reply({'error': 'no'}, status=401))
    toolset = MCPToolset(server.url + path, auth='token')
    with pytest.raises(MCPError) as raised:
        await offered(toolset)
    assert str(raised.value) == f"The MCP server '{server.url[7:]}' could not be connected to: HTTP status 401."
    assert 'key' not in repr(toolset)


@pytest.fixture(scope='module', params=['http', 'sse'])
def url(request):
    with Process('sample', request.param) as process:
        yield process.url


async def test_fixed_credentials(url):
    async with MCPToolset(url, auth='token\n', headers={'X-Team': 'red'}) as toolset:
        seen = [await toolset.direct_call_tool('header', {'name': name}) for name in ('authorization', 'x-team')]
    assert seen == ['Bearer token', 'red']


@pytest.mark.parametrize('library', [httpx, httpx2])
async def test_auth_and_clients_of_both_libraries(url, library):
    toolset = MCPToolset(url, auth=library.BasicAuth('a', 'b'))
    assert (await answer(toolset, 'header', name='authorization')).content == 'Basic YTpi'
    async with library.AsyncClient(headers={'x-team': 'red'}, timeout=60) as client:
        toolset = MCPToolset(url, http_client=client, auth='token')
        assert (await answer(toolset, 'header', name='x-team')).content == 'red'
        assert not client.is_closed and 'authorization' not in client.headers


async def test_overlapping_users_send_their_own_credentials(url):
    toolset, users = MCPToolset(url, auth=lambda ctx: ctx.deps), ['ann', 'bob', 'ann', 'cy']
    async with toolset:
        parts = await asyncio.gather(*(answer(toolset, 'header', deps=user, name='authorization') for user in users))
    assert [part.content for part in parts] == [f'Bearer {user}' for user in users]
    with pytest.raises(UserError, match='gets its credentials from a run'):
        await toolset.list_tools()


user = ContextVar('user')


class CurrentUser(httpx2.Auth):
    def auth_flow(self, request):
        request.headers['x-user'] = user.get()
        yield request


@pytest.mark.parametrize(
    ('options', 'sessions'), [({'headers': lambda ctx: {'x-user': ctx.deps}}, 2), ({'auth': CurrentUser()}, 3)]
)
async def test_no_session_serves_two_users(options, sessions):
    app, users = build().sse_app(), {}

    async def recording(scope, receive, send):
        if scope.get('method') == 'POST':
            users.setdefault(scope['query_string'], set()).add(dict(scope['headers'])[b'x-user'])
        await app(scope, receive, send)

    async def run(name):
        user.set(name)
        await answer(toolset, 'pid', deps=name, wait=0.2)

    with serving(recording) as host:
        async with MCPToolset(f'http://{host}/sse', **options) as toolset:
            await asyncio.gather(*map(run, ['ann', 'bob', 'ann']))
    assert [len(names) for names in users.values()] == [1] * sessions


async def test_a_shared_client_does_not_pass_cookies_between_users():
    app = build().streamable_http_app()

    async def with_cookie(scope, receive, send):
        async def sending(message):
            if message['type'] == 'http.response.start' and dict(scope['headers'])[b'x-user'] == b'ann':
                message['headers'] = [*message['headers'], (b'set-cookie', b'session=ann')]
            await send(message)

        await app(scope, receive, sending)

    with serving(with_cookie) as host:
        async with httpx2.AsyncClient(timeout=60) as client:
            toolset = MCPToolset(f'http://{host}/mcp', http_client=client, headers=lambda ctx: {'x-user': ctx.deps})
            seen = [(await answer(toolset, 'header', deps=name, name='cookie')).content for name in ('ann', 'bob')]
    assert seen == ['session=ann', '']


async def test_certificates_are_checked(tmp_path):
    authority, pem, trusted = trustme.CA(), tmp_path / 'server.pem', tmp_path / 'ca.pem'
    authority.issue_cert('127.0.0.1').private_key_and_cert_chain_pem.write_to_path(pem)
    authority.cert_pem.write_to_path(trusted)
    with serving(build().streamable_http_app(), ssl_certfile=pem) as host:
        with pytest.raises(MCPError, match='certificate'):
            await offered(MCPToolset(f'https://{host}/mcp'))
        for verify in str(trusted), trusted, ssl.create_default_context(cafile=trusted), False:
            assert 'add' in await offered(MCPToolset(f'https://{host}/mcp', verify=verify))


async def test_a_function_that_returns_a_transport():
    with serving(build().sse_app()) as host:
        toolset = MCPToolset(lambda: sse_client(f'http://{host}/sse'))
        assert [(await answer(toolset, 'add', a=n, b=1)).content for n in (1, 2)] == [2, 3]
