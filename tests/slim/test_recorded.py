import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from pydantic_ai import Agent, ModelAPIError, UserError
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.messages import BinaryContent, FilePart, ImageUrl, ThinkingPart
from pydantic_ai.models import override_allow_model_requests
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.recorded import RecordedModel, RecordingNotFound
from pydantic_ai.native_tools import MCPServerTool
from tests.support import API_KEY, Reply, call, chat, chunk, parts, scripted, sse

ROOT = Path(__file__).parents[2]
STORED = Path(__file__).parent / 'stored' / 'recordings-1'


def forecaster(model, weather='sunny', **options):
    agent = Agent(model, **{'instructions': 'Be brief.', **options})

    @agent.tool_plain
    def forecast(city: str) -> str:
        """The weather in a city."""
        return weather

    return agent


async def answer(agent, streamed, prompt='Paris?'):
    if not streamed:
        return (await agent.run(prompt)).output
    async with agent.run_stream(prompt) as run:
        return await run.get_output()


def written(folder):
    return ''.join(path.read_text() for path in folder.iterdir())


@pytest.mark.parametrize('replay_streamed', [False, True])
@pytest.mark.parametrize('record_streamed', [False, True])
async def test_a_run_replays_streamed_or_not(server, tmp_path, record_streamed, replay_streamed):
    same_id = [chat(call('forecast', 'c0', city=city)) for city in ('Paris', 'Lyon')]
    model = server.play(*same_id, chat('It is ', 'sunny.')).chat_model()
    assert await answer(forecaster(RecordedModel(model, tmp_path)), record_streamed) == 'It is sunny.'
    with override_allow_model_requests(False):
        replaying = forecaster(RecordedModel(model, tmp_path, mode='replay'))
        assert await answer(replaying, replay_streamed) == 'It is sunny.'
    assert len(server.requests) == len(list(tmp_path.iterdir())) == 3


async def test_a_replayed_stream_has_deltas_and_every_kind_of_part(tmp_path):
    image = FilePart(BinaryContent(b'\x89PNG\xff', media_type='image/png'))
    reply = [ThinkingPart('hm', signature='sig'), image, ' One two\n\nthree ']
    agent = Agent(RecordedModel(scripted(reply), tmp_path))
    first = await agent.run('a')
    async with agent.run_stream('a') as run:
        deltas = [delta async for delta in run.stream_text(delta=True, debounce_by=None)]
    assert len(deltas) > 1
    assert (run.all_messages()[-1].parts, run.usage) == (first.response.parts, first.usage)


def test_ids_and_times_of_a_history_play_no_part(tmp_path):
    agent = Agent(RecordedModel(scripted('once'), tmp_path))
    for arguments in {'city': 'Paris'}, '{ "city": "Paris" }':
        earlier = call('forecast')
        earlier.args = arguments
        history = forecaster(scripted(earlier, 'ok')).run_sync('Paris?').all_messages()
        assert agent.run_sync('And?', message_history=history, model_settings={'timeout': id(history)}).output == 'once'


@pytest.mark.parametrize(
    ('agent_options', 'run_options', 'expected'),
    [
        ({}, {'user_prompt': 'Rome?'}, r"messages\[0\]\[0\].content\n +recorded: 'Paris\?'\n +now: +'Rome\?'"),
        ({'instructions': 'Be long.'}, {}, r"instructions\n +recorded: 'Be brief.'\n +now: +'Be long.'"),
        ({'weather': 'wet\x1b[2J'}, {}, r"messages\[2\]\[0\].content.*\n +recorded: 'sunny'\n +now: +'wet\\x1b"),
        ({}, {'model_settings': {'temperature': 0}}, r'settings\n +recorded: nothing\n +now: +{"temperature":0}'),
        ({}, {'output_type': int}, 'output.mode'),
        ({'tools': [lambda: 1]}, {}, r"tools\['<lambda>'\]\n +recorded: nothing"),
    ],
)
def test_a_miss_says_what_differs(tmp_path, agent_options, run_options, expected):
    forecaster(RecordedModel(scripted(call('forecast', city='Paris'), 'ok'), tmp_path)).run_sync('Paris?')
    (tmp_path / 'other.json').write_text('[]')
    agent = forecaster(RecordedModel(scripted(), tmp_path, mode='replay'), **agent_options)
    with pytest.raises(RecordingNotFound, match=expected):
        agent.run_sync(**{'user_prompt': 'Paris?', **run_options})


def test_a_miss_shows_the_place_in_the_nearest_long_text(tmp_path):
    agent = Agent(RecordedModel(scripted(*'123'), tmp_path))
    for word in 'aa', 'bb', 'cc':
        agent.run_sync(f'{word * 5000} Monday {word * 5000}')
    agent.model.mode = 'replay'
    with pytest.raises(RecordingNotFound, match=r'(?s)b Monday b.*b Tuesday b') as miss:
        agent.run_sync(f'{"bb" * 5000} Tuesday {"bb" * 5000}')
    assert len(str(miss.value)) < 1000


def test_a_miss_is_not_passed_to_a_fallback(tmp_path):
    model = FallbackModel(RecordedModel('test', tmp_path / 'none', mode='replay'), 'test')
    with pytest.raises(RecordingNotFound, match='holds no recordings'):
        Agent(model).run_sync('a')


def test_models_files_and_addresses_are_told_apart(server, tmp_path):
    server.play(*map(chat, '123456'))
    files = [BinaryContent(data * 5000, media_type='image/png') for data in (b'a', b'b')]
    urls = [ImageUrl(f'https://example.com/a.png?sig={signature}') for signature in 'xy']
    asked = [('gpt-4o', 'a'), ('gpt-4.1', 'a'), *(('gpt-4o', [file]) for file in (*files, *urls))]
    answers = [Agent(RecordedModel(server.chat_model(name), tmp_path)).run_sync(p).output for name, p in asked * 2]
    assert answers == [*'123456123456']
    assert max(path.stat().st_size for path in tmp_path.iterdir()) < 5000


def test_record_mode_replaces(tmp_path):
    model = scripted('old', 'new')
    modes = 'auto', 'auto', 'record', 'replay'
    answers = [Agent(RecordedModel(model, tmp_path, mode=mode)).run_sync('a').output for mode in modes]
    assert answers == ['old', 'old', 'new', 'new']
    with pytest.raises(UserError, match='`mode` must be one of'):
        RecordedModel(model, tmp_path, mode='none')


@pytest.mark.parametrize('reply', [Reply({}, 400), sse(chunk(content='half'), cut=True)])
async def test_failures_are_not_recorded(server, tmp_path, reply):
    with pytest.raises(ModelAPIError):
        await answer(Agent(RecordedModel(server.play(reply).chat_model(), tmp_path)), streamed=True)
    assert written(tmp_path) == ''


def test_no_secret_is_written_and_the_run_still_replays(server, tmp_path, monkeypatch):
    secrets = {
        'variable': 'v' * 20,
        'header': 'h' * 20,
        'given': 'hunter2',
        'pattern': 'ACCT-1234',
        'form': 'ghp_' + 'a1' * 18,
        'field': 'field-pass',
        'login': 'url-pass',
        'query': 'query-pass',
        'body': 'body-pass',
    }
    monkeypatch.setenv('SERVICE_TOKEN', secrets['variable'])
    echoed = '\n'.join([API_KEY, *list(secrets.values())[:5]])
    server.play(chat(call('forecast', city=echoed)), chat(echoed))
    result = {'db_password': 'field-pass', 'link': 'postgres://me:url-pass@db/x?api_key=query-pass'}
    settings = {'extra_headers': {'X-Api-Key': secrets['header']}, 'extra_body': {'api_key': 'body-pass'}}

    def run(mode):
        model = RecordedModel(server.chat_model(), tmp_path, mode=mode, redact=['hunter2', re.compile(r'ACCT-\d+')])
        return forecaster(model, result, instructions=echoed).run_sync(echoed, model_settings=settings).output

    assert run('auto') == echoed
    assert [secret for secret in (API_KEY, *secrets.values()) if secret in written(tmp_path)] == []
    assert run('replay').count('[redacted') == 6


def test_a_pattern_lets_a_changing_text_replay(tmp_path):
    model = RecordedModel(scripted('once'), tmp_path, redact=[re.compile(r'\d{4}-\d\d-\d\d')])
    assert [Agent(model).run_sync(f'Today is 2030-01-0{day}').output for day in '12'] == ['once', 'once']


def test_other_credentials_find_the_same_recording(tmp_path):
    model = RecordedModel(scripted('once'), tmp_path)
    for token in 'first-token', 'second-token':
        tool = MCPServerTool(id='m', url='https://example.com', authorization_token=token, headers={'x': token})
        agent = Agent(model, capabilities=[NativeTool(tool)], model_settings={'extra_headers': {'x': token}})
        assert agent.run_sync('a').output == 'once'
    assert '-token' not in written(tmp_path)


def test_ordinary_text_is_kept(tmp_path, monkeypatch):
    monkeypatch.setenv('DB_PASSWORD', 'postgres')
    text = 'Use postgres, a task-queue-with-a-very-long-name and https://example.com/?token=abc'
    agent = Agent(RecordedModel(scripted(text), tmp_path))
    assert agent.run_sync('a').output == agent.run_sync('a').output == text


@pytest.mark.parametrize('name', ['openai:gpt-5.2', 'anthropic:claude-sonnet-4-5', 'azure:gpt-4o', 'vllm:qwen'])
def test_without_a_key_only_a_request_that_must_be_sent_fails(tmp_path, name):
    with pytest.raises(RecordingNotFound):
        Agent(RecordedModel(name, tmp_path, mode='replay')).run_sync('a')
    with pytest.raises(UserError, match=r'has to be sent.*environment variable'):
        Agent(RecordedModel(name, tmp_path)).run_sync('a')


def test_an_unknown_provider_is_still_an_error(tmp_path):
    with pytest.raises(UserError, match="Did you mean 'openai'"):
        RecordedModel('opnai:gpt-4o', tmp_path)


@pytest.mark.parametrize(
    ('edit', 'message'),
    [
        (lambda text: '\ufeff' + text.replace('\n', '\r\n'), None),
        (lambda text: '<<<<<<< HEAD\n' + text, 'is damaged'),
        (lambda text: json.dumps({**json.loads(text), 'response': {}}), 'is damaged'),
        (lambda text: json.dumps({'version': 2}), 'version 2'),
    ],
)
def test_an_edited_recording(tmp_path, edit, message):
    agent = Agent(RecordedModel(scripted('é'), tmp_path))
    agent.run_sync('a')
    (path,) = tmp_path.iterdir()
    path.write_bytes(edit(path.read_text('utf-8')).encode())
    if message:
        with pytest.raises(UserError, match=f'{path.name}.* {message}'):
            agent.run_sync('a')
    else:
        assert agent.run_sync('a').output == 'é'


def stored_run(model):
    agent = forecaster(model, output_type=int, system_prompt='Count.', model_settings={'temperature': 0.5})
    return agent.run_sync(['Paris?', BinaryContent(b'png', media_type='image/png'), ImageUrl('https://example.com/a')])


def test_first_version_recordings_replay_without_a_key():
    result = stored_run(RecordedModel('openai-chat:gpt-4o', STORED, mode='replay'))
    assert (result.output, result.usage.total_tokens) == (21, 45)
    assert len(parts(result.all_messages(), 'retry-prompt')) == 1


def test_the_example(server, tmp_path):
    server.play(chat(call('weather', city='Paris')), chat('Sunny.'))
    command = [sys.executable, ROOT / 'docs/examples/recording.py', tmp_path, 'openai-chat:gpt-4o']
    for env in {'OPENAI_BASE_URL': server.url}, {}:
        printed = subprocess.check_output(command, env={**os.environ, **env}, text=True, timeout=120)
        assert printed.startswith('Sunny.\nSunny.\nThis request has no recording')
        assert "now:      'What is the weather in Rome?'" in printed
    assert len(server.requests) == 2


async def test_a_password_that_the_model_repeats_is_not_written_and_comes_back(tmp_path):
    seen = []

    def connect(secret_word: str) -> str:
        seen.append(secret_word)
        return 'connected'

    for model in scripted(call('connect', secret_word='hunter22'), 'Done.'), scripted():
        await Agent(RecordedModel(model, tmp_path), tools=[connect]).run('Use postgres://ann:hunter22@db/app')
    assert seen == ['hunter22'] * 2 and not any('hunter22' in path.read_text() for path in tmp_path.iterdir())
