"""Chat Completions, and the dialects of servers that imitate it."""

import asyncio
import enum

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from pydantic_ai import (
    Agent,
    BinaryContent,
    CachePoint,
    ContentFilterError,
    ImageUrl,
    IncompleteToolCall,
    ModelRequest,
    Tool,
    ToolCallPart,
    UnexpectedModelBehavior,
    UnsupportedSettingWarning,
    UserError,
)
from pydantic_ai.direct import model_request, model_request_stream
from tests.support import Reply, Server, call, chat, chunk, sse

HISTORY = [ModelRequest.user_text_prompt('Hi')]


async def read(model):
    """The streamed response, checked against what a reader of its events would put together."""
    started, ended = {}, {}
    async with model_request_stream(model, HISTORY) as stream:
        async for event in stream:
            if event.event_kind == 'part_start':
                started[event.index] = event.part
            elif event.event_kind == 'part_delta':
                assert event.index not in ended
                started[event.index] = event.delta.apply(started[event.index])
            elif event.event_kind == 'part_end':
                ended[event.index] = event.part
    assert started == ended == dict(enumerate(stream.get().parts))
    return stream.get()


def piece(name=None, arguments='', **fields):
    return chunk(tool_calls=[{**fields, 'function': {'name': name, 'arguments': arguments}}])


A, B = '{"n": 1}', '{"n": 2}'
ONE, TWO = [('f', {'n': 1})], [('f', {'n': 1}), ('f', {'n': 2})]


@pytest.mark.parametrize(
    ('events', 'expected'),
    [
        ([piece('f', A[:3], index=0, id='a'), piece('f', A[3:], index=0, id='a')], ONE),
        ([piece('ge', index=0, id='a'), piece('t', A, index=0)], [('get', {'n': 1})]),
        ([piece('f', A, index=0, id='a'), piece('f', B, index=0, id='b')], TWO),
        ([piece('f', A, index=0), piece('f', B, index=0)], TWO),
        ([piece('f', A, index=0, id='a'), piece('f', B, index=1, id='a')], TWO),
        ([piece('f', A[:3], id='a'), piece(None, A[3:]), piece('f', B, id='b')], TWO),
        (
            [
                piece('f', index=0, id='a'),
                piece('f', index=1, id='b'),
                piece(None, B, index=1),
                piece(None, A, index=0),
            ],
            TWO,
        ),
        ([piece('f', A[:3], index=0, id='a'), piece(None, A[3:], index=0, id='another')], ONE),
        ([piece('f', A, index=0, id='a'), chunk('tool_calls')], ONE),
        ([piece('f', A, index=0, id='a'), piece('f', B, index=0, id='a')], TWO),
        ([piece('f', A, index=0, id='a'), piece('f', A, index=0, id='a')], ONE),
        ([piece('f', None, index=0, id='a')], [('f', {})]),
        ([piece('f', {'n': 1}, index=0, id='a')], ONE),
        ([{'choices': []}, {'choices': [{'delta': None}]}, chunk(content=''), piece('f', A, index=0)], ONE),
    ],
)
async def test_streamed_calls(server, events, expected):
    response = await read(server.play(sse(*events, chunk('tool_calls'), '[DONE]')).chat_model())
    assert [(part.tool_name, part.args_as_dict()) for part in response.parts] == expected
    assert len({part.tool_call_id for part in response.parts}) == len(expected)


async def test_whole_calls_with_null_arguments_and_one_id(server):
    calls = [{'id': 'a', 'function': {'name': 'f', 'arguments': None}}] * 2
    model = server.play({'choices': [{'message': {'tool_calls': calls}}]}).chat_model()
    first, second = (await model_request(model, HISTORY)).parts
    assert first.args_as_dict() == {} and first.tool_call_id == 'a' != second.tool_call_id


async def test_usage_is_a_running_total_and_either_end_marker_will_do(server):
    counted = [chunk(usage={'prompt_tokens': 10, 'completion_tokens': n}, content='x') for n in (1, 2, 3)]
    for end in chunk('stop'), '[DONE]':
        usage = (await read(server.play(sse(*counted, end)).chat_model())).usage
        assert (usage.input_tokens, usage.output_tokens) == (10, 3)


@pytest.mark.parametrize(
    ('tags', 'text', 'thinking', 'answer'),
    [
        (('<think>', '</think>'), '\n<think>a < b</think>ans', 'a < b', 'ans'),
        (('<think>', '</think>'), 'Write <think>x</think>.', None, 'Write <think>x</think>.'),
        (('<think>', '</think>'), '<thin', None, '<thin'),
        (('<think>', '</think>'), '<think>cut </th', 'cut </th', None),
        (('', '</think>'), 'secret</think>ans', 'secret', 'ans'),
        (('', '</think>'), 'no tag', None, 'no tag'),
    ],
)
@pytest.mark.parametrize('size', [1, 3, 100])
async def test_thinking_tags(server, tags, text, thinking, answer, size):
    server.play(chat(*(text[start : start + size] for start in range(0, len(text), size))))
    response = await read(server.chat_model(profile={'thinking_tags': tags}))
    assert (response.thinking, response.text) == (thinking, answer)


def test_any_split_of_the_bytes_gives_the_same_response():
    texts = st.lists(st.text('aé🦜 \n\r\u2028:', min_size=1, max_size=4), min_size=1, max_size=4)

    @settings(derandomize=True, max_examples=80, deadline=None)
    @given(texts, st.sampled_from([b'\n', b'\r\n', b'\r']), st.booleans(), st.data())
    def check(pieces, newline, tidy, data):
        events = [*(chunk(content=text) for text in pieces), piece('f', A, index=0), chunk('tool_calls')]
        wire = b''.join(sse(*events).chunks)
        if not tidy:  # a byte order mark, comments, data over several lines, and no blank line at the end
            wire = b'\xef\xbb\xbf' + wire.replace(b'\n\n', b'\n: hi\n\nevent: x\n').replace(
                b', "choices"', b',\ndata:"choices"'
            )
            wire = wire.removesuffix(b'\n: hi\n\nevent: x\n')
        wire = wire.replace(b'\n', newline)
        cuts = sorted(data.draw(st.sets(st.integers(1, len(wire) - 1), max_size=40)))

        async def body():
            for start, end in zip([0, *cuts], [*cuts, None], strict=True):
                yield wire[start:end]

        client = httpx.AsyncClient(transport=httpx.MockTransport(lambda request: httpx.Response(200, content=body())))
        response = asyncio.run(read(server.chat_model(http_client=client)))
        assert (response.text, response.tool_calls[0].args) == (''.join(pieces), A)

    with Server() as server:
        check()


async def test_half_an_emoji_and_a_server_that_does_not_stream(server):
    server.play(Reply(b'{"choices": [{"message": {"content": "a\\ud83e"}, "finish_reason": "odd"}]}'))
    assert (await read(server.chat_model())).text == 'a\ufffd'


@pytest.mark.parametrize(
    ('reply', 'error', 'message'),
    [
        (chat(ToolCallPart('f', '{"n": '), finish='length'), IncompleteToolCall, 'token limit'),
        (chat(finish='length'), UnexpectedModelBehavior, 'token limit'),
        (chat('Half', finish='error'), UnexpectedModelBehavior, 'with an error'),
        (chat(finish='error'), UnexpectedModelBehavior, 'failed'),
        (chat('Half', finish='content_filter'), ContentFilterError, 'filtered'),
        ({'choices': [{'message': {'refusal': 'I cannot.'}, 'finish_reason': 'stop'}]}, ContentFilterError, 'I cannot'),
    ],
)
async def test_replies_that_did_not_end_well(server, reply, error, message):
    with pytest.raises(error, match=message) as caught:
        await Agent(server.play(reply).chat_model()).run('go')
    assert 'response' in [message.kind for message in caught.value.messages]


async def test_broken_arguments_go_back_as_valid_json(server):
    server.play(chat(ToolCallPart('f', '{oops')), chat('ok'))
    await Agent(server.chat_model(), tools=[Tool(lambda: 1, name='f')]).run('go')
    assert server.sent['messages'][1]['tool_calls'][0]['function']['arguments'] == '{"INVALID_JSON":"{oops"}'


async def test_files_in_a_prompt(server):
    agent = Agent(server.play(chat('ok')).chat_model())
    kinds = 'image/png', 'audio/mpeg', 'application/pdf', 'text/csv'
    files = [BinaryContent(b'a,b', media_type=kind) for kind in kinds]
    await agent.run(['Look', CachePoint(), ImageUrl('https://a.example/x'), *files])
    content = server.sent['messages'][0]['content']
    assert [item['type'] for item in content] == ['text', 'image_url', 'image_url', 'input_audio', 'file', 'text']
    assert content[3]['input_audio'] == {'data': 'YSxi', 'format': 'mp3'} and 'a,b' in content[5]['text']
    for bad, message in (b'', 'video/mp4'), (b'\xff', 'text/plain'):
        with pytest.raises(UserError, match=message):
            await agent.run([BinaryContent(bad, media_type=message)])


async def test_settings(server):
    agent = Agent(server.play(chat('ok')).chat_model(), tools=[Tool(lambda: 1, name='f'), Tool(lambda: 1, name='g')])
    given = {'max_tokens': 9, 'stop_sequences': ['x'], 'extra_body': {'n': 1}, 'extra_headers': {'X-App': 'a'}}
    await agent.run('go', model_settings={**given, 'tool_choice': ['g'], 'anthropic_effort': 'low'})
    expected = {'max_completion_tokens': 9, 'stop': ['x'], 'n': 1, 'tool_choice': 'required'}
    assert expected.items() <= server.sent.items() and server.requests[0].headers['x-app'] == 'a'
    assert [tool['function']['name'] for tool in server.sent['tools']] == ['g']
    await agent.run('go', model_settings={'tool_choice': 'none'})
    assert server.sent['tool_choice'] == 'none'
    with pytest.warns(UnsupportedSettingWarning, match='temprature'):
        await agent.run('go', model_settings={'temprature': 1})
    with pytest.raises(UserError, match='not on offer'):
        await agent.run('go', model_settings={'tool_choice': ['h']})


class Colour(enum.Enum):
    RED = 'red'


async def test_strict_schemas(server):
    def paint(colour: Colour, coats: int = Field(ge=0), code: str = Field(pattern='^a')):
        """Paint.

        Args:
            colour: Which.
        """

    class Loose(BaseModel):
        name: str = Field('a', max_length=3)

    def loose(value: Loose): ...
    def free(scores: dict[str, int]): ...

    agent = Agent(server.play(chat('ok')).chat_model(), tools=[paint, loose, Tool(loose, name='forced', strict=True)])
    await agent.run('go')
    paint_sent, loose_sent, forced = (tool['function'] for tool in server.sent['tools'])
    assert (paint_sent['strict'], 'strict' in loose_sent, forced['strict']) == (True, False, True)
    assert paint_sent['parameters']['properties']['colour'] == {
        'anyOf': [{'$ref': '#/$defs/Colour'}],
        'description': 'Which.',
    }
    assert forced['parameters']['required'] == ['name']
    assert forced['parameters']['properties']['name'] == {'type': 'string', 'description': 'default="a", maxLength=3'}
    with pytest.raises(UserError, match='free keys'):
        await Agent(server.chat_model(), tools=[Tool(free, strict=True)]).run('go')


async def test_signed_reasoning_goes_back_whole(server):
    def detail(**fields):
        return chunk(reasoning=fields.get('text'), reasoning_details=[{'type': 'reasoning.text', 'index': 0, **fields}])

    events = detail(text='a'), detail(text='b'), detail(signature='sig'), chunk('stop', content='ok')
    agent = Agent(server.play(sse(*events), chat(call('f')), chat('ok')).chat_model())
    async with agent.run_stream('go') as run:
        await run.get_output()
    await agent.run('more', message_history=run.all_messages())
    sent = server.sent['messages'][1]
    assert sent['reasoning_details'] == [{'type': 'reasoning.text', 'index': 0, 'text': 'ab', 'signature': 'sig'}]
