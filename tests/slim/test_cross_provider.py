"""A history made on any provider continues on any other."""

import itertools
import json
import re

import pytest

from pydantic_ai.messages import (
    BinaryImage,
    FilePart,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ToolCallPart,
    ToolReturnPart,
)
from tests.slim.openai_support import (
    WEATHER,
    ask,
    checked,
    document,
    function_call,
    message,
    model_on,
    reasoning,
    user,
)

SECRET = 'c2lnbmF0dXJl'  # what only its maker may be sent
CITIES = 'Oslo', 'Rome'


def chat_reply(ids, **fields):
    calls = [
        {'id': id, 'function': {'name': 'weather', 'arguments': json.dumps({'city': city})}}
        for id, city in zip(ids, CITIES, strict=True)
    ]
    said = {'content': 'Looking.', 'tool_calls': calls, **fields}
    return {'id': 'r', 'choices': [{'message': said, 'finish_reason': 'tool_calls'}]}


def responses_reply(native):
    calls = [function_call('weather', f'call_{city}', city=city) for city in CITIES]
    return document(reasoning('Hmm', secret=SECRET), native, message('Looking.'), *calls)


REPLIES = {
    'openai-chat:gpt-4o': chat_reply(['call_a', 'call_b']),
    'openai:gpt-5': responses_reply(
        {'type': 'web_search_call', 'id': 'ws_1', 'status': 'completed', 'action': {'type': 'search', 'query': 'q'}}
    ),
    'xai:grok-4': responses_reply({'type': 'custom_tool_call', 'id': 'x', 'name': 'x_keyword_search', 'input': '{}'}),
    'mistral:magistral': chat_reply(
        ['aaaaaaaaa', 'bbbbbbbbb'],
        content=[
            {'type': 'thinking', 'thinking': [{'type': 'text', 'text': 'Hmm'}], 'signature': SECRET},
            {'type': 'text', 'text': 'Looking.'},
        ],
    ),
    'openrouter:org/model': chat_reply(
        [f'functions.weather:{"x" * 70}:{n}' for n in (0, 1)],
        reasoning_details=[{'type': 'reasoning.encrypted', 'data': SECRET}],
    ),
    'anthropic:claude-sonnet-4-5': {
        'id': 'msg',
        'content': [
            {'type': 'thinking', 'thinking': 'Hmm', 'signature': SECRET},
            {'type': 'server_tool_use', 'id': 'srvtoolu_1', 'name': 'web_search', 'input': {'query': 'q'}},
            {'type': 'web_search_tool_result', 'tool_use_id': 'srvtoolu_1', 'content': []},
            {'type': 'text', 'text': 'Looking.'},
            *({'type': 'tool_use', 'id': f'toolu_{c}', 'name': 'weather', 'input': {'city': c}} for c in CITIES),
        ],
        'stop_reason': 'tool_use',
        'usage': {'input_tokens': 1, 'output_tokens': 1},
    },
    'google:gemini-3-pro-preview': {
        'candidates': [
            {
                'content': {
                    'role': 'model',
                    'parts': [
                        {'text': 'Hmm', 'thought': True},
                        {'text': 'Looking.'},
                        {'functionCall': {'name': 'weather', 'args': {'city': 'Oslo'}}, 'thoughtSignature': SECRET},
                        {'functionCall': {'name': 'weather', 'args': {'city': 'Rome'}}},
                    ],
                },
                'finishReason': 'STOP',
            }
        ]
    },
}
ID_RULES = {'openai-chat': '.{1,40}', 'openai': '.{1,64}', 'mistral': '[a-zA-Z0-9]{9}', 'anthropic': '[a-zA-Z0-9_-]+'}


def calls_and_results(prefix, body):
    """Each as (id, JSON text), after checking that the body holds nothing that its protocol lacks."""
    if prefix == 'google':
        parts = [part for content in body['contents'] for part in content['parts']]
        assert all(any(key in part for key in ('text', 'functionCall', 'functionResponse')) for part in parts)
        return [
            [(part[key].get('id'), json.dumps(part[key])) for part in parts if key in part]
            for key in ('functionCall', 'functionResponse')
        ]
    if prefix == 'anthropic':
        blocks = [block for turn in body['messages'] if isinstance(turn['content'], list) for block in turn['content']]
        kinds = {'tool_use': 'id', 'tool_result': 'tool_use_id'}
        return [[(b[key], json.dumps(b)) for b in blocks if b['type'] == kind] for kind, key in kinds.items()]
    if 'input' in body:
        items, kinds = checked(body)['input'], ('function_call', 'function_call_output')
        return [[(item['call_id'], json.dumps(item)) for item in items if item.get('type') == kind] for kind in kinds]
    if prefix != 'openrouter':
        checked(body, 'mistral' if prefix == 'mistral' else 'chat')
    calls = [(call['id'], json.dumps(call)) for turn in body['messages'] for call in turn.get('tool_calls', ())]
    return calls, [(turn['tool_call_id'], turn['content']) for turn in body['messages'] if turn['role'] == 'tool']


@pytest.mark.parametrize(('source', 'target'), list(itertools.product(REPLIES, repeat=2)))
async def test_a_stored_history_continues(server, source, target):
    server.play(REPLIES[source], REPLIES[target])
    first = await ask(model_on(server, source), function_tools=[WEATHER])
    answers = [
        ToolReturnPart('weather', f'Sun in {c.args_as_dict()["city"]}', c.tool_call_id) for c in first.tool_calls
    ]
    stored = ModelMessagesTypeAdapter.dump_json([user('Hi'), first, ModelRequest(answers), user('Thanks')])
    history = ModelMessagesTypeAdapter.validate_json(stored)
    await ask(model_on(server, target), history, function_tools=[WEATHER])

    prefix, sent = target.partition(':')[0], json.dumps(server.sent)
    calls, results = calls_and_results(prefix, server.sent)
    for city, (call_id, call), (result_id, result) in zip(CITIES, calls, results, strict=True):
        assert call_id == result_id and city in call and f'Sun in {city}' in result
        assert re.fullmatch(ID_RULES.get(prefix, '.*'), call_id or '')
    assert prefix == 'google' or calls[0][0] != calls[1][0]
    assert 'Looking.' in sent and 'Thanks' in sent
    assert (SECRET in sent) == (source == target and SECRET in json.dumps(REPLIES[source]))
    assert ModelMessagesTypeAdapter.dump_json(history) == stored


@pytest.mark.parametrize('target', ['openai-chat:gpt-4o', 'openai:gpt-5', 'mistral:magistral'])
async def test_a_tool_name_that_another_model_invented(server, target):
    call = ModelResponse([ToolCallPart('multi_tool_use.parallel', {}, 'a')])
    history = [user('Hi'), call, ModelRequest([ToolReturnPart('multi_tool_use.parallel', 'Unknown', 'a')])]
    await ask(model_on(server.play(REPLIES[target]), target), history)
    assert '"name": "multi_tool_use_parallel"' in json.dumps(server.sent)


@pytest.mark.parametrize(
    ('target', 'like', 'shown'),
    [
        ('openai-chat:gpt-4o', 'openai-chat:gpt-4o', 1),
        ('openai:gpt-5', 'openai:gpt-5', 1),
        ('xai:grok-4', 'xai:grok-4', 1),
        ('mistral:mistral-medium-latest', 'mistral:magistral', 1),
        ('deepseek:deepseek-chat', 'openai-chat:gpt-4o', 0),
    ],
)
async def test_an_image_that_another_model_made(server, target, like, shown):
    image = BinaryImage(b'pixels', media_type='image/png')
    drawn = ModelResponse([FilePart(image)], provider_name='google')
    history = [user('Draw'), drawn, user('Nice'), ModelResponse([]), user('What is in it?')]
    await ask(model_on(server.play(REPLIES[like]), target), history)
    assert json.dumps(server.sent).count(image.data_uri) == shown
