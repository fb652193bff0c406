"""The web chat's routes and guards, without a browser."""

import httpx
import pytest

from pydantic_ai import Agent, RunContext, UserError
from pydantic_ai.models.test import TestModel
from pydantic_ai_cli.command import main
from tests.support import call, scripted

BODY = {'id': 'c1', 'messages': [{'role': 'user', 'parts': [{'type': 'text', 'text': 'Hi'}]}]}


def client(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url='http://127.0.0.1:7932')


@pytest.mark.parametrize(
    ('headers', 'status'),
    [
        ({}, 200),
        ({'host': 'LOCALHOST:7932', 'origin': 'http://localhost:7932'}, 200),
        ({'host': '[::1]:7932'}, 200),
        ({'host': 'chat.example.com', 'origin': 'https://chat.example.com'}, 200),
        ({'host': 'a.team.example:8000'}, 200),
        ({'host': 'otherteam.example'}, 421),
        ({'host': 'other.example:7932', 'origin': 'http://other.example:7932'}, 421),
        ({'host': 'localhost.other.example'}, 421),
        ({'host': 'localhost:1@other.example'}, 421),
        ({'host': ''}, 421),
        ({'origin': 'https://other.example'}, 403),
        ({'origin': 'http://127.0.0.1:3000'}, 403),
        ({'origin': 'null'}, 403),
    ],
)
async def test_host_and_origin(headers, status):
    model = scripted('Hello')
    http = client(Agent(model).to_web(allowed_hosts=['Chat.example.com', '*.team.example']))
    assert (await http.get('/', headers=headers)).status_code == status
    assert (await http.post('/api/chat', json=BODY, headers=headers)).status_code == status
    assert len(model.seen) == (status == 200)


async def test_the_options_reach_the_run():
    own, other = scripted('Own'), scripted(call('who'), 'Other')
    agent = Agent(own, name='helper')

    @agent.tool
    def who(ctx: RunContext[str]) -> str:
        return ctx.deps

    http = client(agent.to_web(models={'Other': other}, deps='Ada', instructions='Rhyme', model_settings={'seed': 3}))
    assert (await http.get('/api/configure')).json()['models'] == ['function:function:respond:', 'Other']
    assert '"output":"Ada"' in (await http.post('/api/chat', json={**BODY, 'model': 'Other'})).text
    assert (other.seen[0][1].instructions, other.seen[0][1].model_settings, own.seen) == ('Rhyme', {'seed': 3}, [])
    for model in 'openai:gpt-5.2', ['Other']:
        assert (await http.post('/api/chat', json={**BODY, 'model': model})).status_code == 422
    assert (await http.post('/api/chat', json={'id': 'c1'})).status_code == 422


@pytest.mark.parametrize(
    ('models', 'labels'),
    [
        (['openai:a'], ['openai:a']),
        ({'Mine': 'openai:a'}, ['Mine']),
        ([TestModel(), TestModel()], ['openai:a', 'test:test', 'test:test (3)']),
    ],
)
async def test_a_model_is_offered_once(models, labels):
    assert (await client(Agent('openai:a').to_web(models=models)).get('/api/configure')).json()['models'] == labels


async def test_a_page_of_your_own(tmp_path):
    (page := tmp_path / 'page.html').write_text('<p>Mine</p>')
    response = await client(Agent('test').to_web(html_source=page)).get('/')
    assert (response.text, response.headers['content-security-policy']) == ('<p>Mine</p>', "frame-ancestors 'none'")


@pytest.mark.parametrize(
    ('model', 'options', 'cause'),
    [
        (None, {}, 'There is no model'),
        ('test', {'html_source': 'https://example.com/page.html'}, 'a file on this computer'),
        ('test', {'allowed_hosts': ['https://example.com']}, 'no scheme or port'),
        ('test', {'allowed_hosts': ['example.com:80']}, 'no scheme or port'),
    ],
)
def test_bad_options(model, options, cause):
    with pytest.raises(UserError, match=cause):
        Agent(model).to_web(**options)


def test_a_port_in_use(server, capsys):
    assert main(['web', '--port', str(server.server_port)]) == 2
    assert 'Choose another --port' in capsys.readouterr().err
