"""Replies that are odd or cut, on every protocol, and histories that must survive them."""

import json

import pytest

from pydantic_ai import Agent
from pydantic_ai._http.download import is_allowed
from pydantic_ai.capabilities import ImageGeneration, WebSearch
from pydantic_ai.exceptions import (
    ContentFilterError,
    IncompleteToolCall,
    ModelAPIError,
    UnsupportedSettingWarning,
    UserError,
)
from pydantic_ai.messages import CompactionPart, ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.native_tools import ImageGenerationTool, MCPServerTool, WebSearchTool, XSearchTool
from tests.slim.openai_support import ask, document, events, function_call, message, model_on, reasoning, user
from tests.support import API_KEY, call, chat, chunk, sse

pytestmark = pytest.mark.filterwarnings('error::pydantic_ai.exceptions.UnsupportedSettingWarning')

CHAT, RESPONSES, XAI, MISTRAL = 'openai-chat:gpt-4o', 'openai:gpt-5', 'xai:grok-4', 'mistral:mistral-large-latest'
CLAUDE, GEMINI, PAINTER = 'anthropic:claude-sonnet-4-5', 'google:gemini-2.5-flash', 'google:gemini-3-pro-image-preview'


def gemini(*parts, finish='STOP'):
    return {'candidates': [{'content': {'role': 'model', 'parts': list(parts)}, 'finishReason': finish}]}


def claude(*blocks):
    return {'id': 'msg_1', 'content': list(blocks), 'stop_reason': 'end_turn'}


def block(index, start, *deltas):
    yield {'type': 'content_block_start', 'index': index, 'content_block': start}
    yield from ({'type': 'content_block_delta', 'index': index, 'delta': delta} for delta in deltas)
    yield {'type': 'content_block_stop', 'index': index}


def stop(reason='end_turn'):
    return {'type': 'message_delta', 'delta': {'stop_reason': reason}}


def text_delta(text):
    return {'type': 'text_delta', 'text': text}


def calls_of(response):
    return [(one.tool_name, one.args_as_dict()) for one in response.tool_calls]


async def streamed(server, name, *sent):
    return await ask(model_on(server.play(sse(*sent)), name), stream=True)


HALF = {
    CHAT: [chunk(content='Hal')],
    MISTRAL: [chunk(content='Hal')],
    RESPONSES: list(events(document('Half a reply')))[:3],
    XAI: list(events(document('Half a reply')))[:3],
    CLAUDE: list(block(0, {'type': 'text', 'text': ''}, text_delta('Hal')))[:2],
    GEMINI: [gemini({'text': 'Hal'}, finish=None)],
}
WHOLE = {
    CHAT: chat('Hi'),
    MISTRAL: chat('Hi'),
    RESPONSES: document('Hi'),
    XAI: document('Hi'),
    CLAUDE: claude({'type': 'text', 'text': 'Hi'}),
    GEMINI: gemini({'text': 'Hi'}),
}


@pytest.mark.parametrize('name', HALF)
@pytest.mark.parametrize('cut', [False, True])
async def test_half_a_stream_is_an_error(server, name, cut):
    with pytest.raises(ModelAPIError):
        await ask(model_on(server.play(sse(*HALF[name], cut=cut)), name), stream=True)


@pytest.mark.parametrize('name', [RESPONSES, XAI, CLAUDE, GEMINI])
async def test_a_gateways_end_marker_does_not_make_half_a_stream_whole(server, name):
    with pytest.raises(ModelAPIError, match='before the reply was complete'):
        await streamed(server, name, *HALF[name], '[DONE]')


async def test_an_end_marker_is_enough_once_every_item_is_done(server):
    assert (await streamed(server, RESPONSES, *list(events(document('Hi')))[:-1], '[DONE]')).text == 'Hi'


@pytest.mark.parametrize('name', HALF)
async def test_an_error_in_a_stream_keeps_its_message_and_loses_the_key(server, name):
    with pytest.raises(ModelAPIError, match='No quota') as caught:
        await streamed(server, name, *HALF[name], {'type': 'error', 'error': {'message': f'No quota for {API_KEY}'}})
    assert API_KEY not in repr(caught.value) + str(caught.value)


@pytest.mark.parametrize('name', [CHAT, MISTRAL, RESPONSES, XAI, CLAUDE, GEMINI])
async def test_the_token_limit_inside_a_streamed_call(server, name):
    half = '{"path": "/tm'
    item = {**function_call('remove'), 'arguments': half}
    cut = list(events(document(item, status='incomplete', incomplete_details={'reason': 'max_output_tokens'})))
    start = {'type': 'tool_use', 'id': 'a', 'name': 'remove', 'input': {}}
    sent = {
        RESPONSES: cut,
        XAI: cut,
        CLAUDE: [*block(0, start, {'type': 'input_json_delta', 'partial_json': half}), stop('max_tokens')],
        GEMINI: [gemini({'functionCall': {'name': 'remove', 'args': {'path': '/tm'}}}, finish='MAX_TOKENS')],
    }.get(name, [chunk('length', tool_calls=[{'id': 'a', 'function': {'name': 'remove', 'arguments': half}}])])

    def remove(path: str):
        pytest.fail('a call that was cut has run')

    with pytest.raises(IncompleteToolCall):
        async with Agent(model_on(server.play(sse(*sent)), name), tools=[remove]).run_stream('Go') as result:
            await result.get_output()


async def test_gemini_fields_that_are_null(server):
    nulls = dict.fromkeys(('text', 'functionCall', 'toolCall', 'toolResponse', 'inlineData', 'thought'))
    reply = gemini({**nulls, 'text': 'Hi'}, {**nulls, 'functionCall': {'id': None, 'name': 'f', 'args': None}})
    reply['candidates'][0]['groundingMetadata'] = {'groundingChunks': None, 'groundingSupports': None}
    response = await ask(model_on(server.play(reply), GEMINI))
    assert (response.text, calls_of(response)) == ('Hi', [('f', {})])


async def test_a_gemini_call_beside_empty_text(server):
    part = {'text': '', 'functionCall': {'name': 'f'}, 'thoughtSignature': 'c2ln'}
    (made,) = (await streamed(server, GEMINI, gemini(part))).parts
    assert (made.tool_name, made.provider_details) == ('f', {'thought_signature': 'c2ln'})


async def test_an_unspecified_finish_reason_is_none(server):
    with pytest.raises(ModelAPIError, match='before the reply was complete'):
        await streamed(server, GEMINI, gemini({'text': 'Hal'}, finish='FINISH_REASON_UNSPECIFIED'))


async def test_a_gemini_part_of_an_unknown_kind_is_kept_aside(server):
    response = await streamed(server, GEMINI, gemini({'hologram': {'uri': 'x'}}, {}, {'text': 'Hi'}))
    assert (response.text, response.provider_details['other_parts']) == ('Hi', [{'hologram': {'uri': 'x'}}])


def painted(media_type):
    return gemini({'inlineData': {'mimeType': media_type, 'data': 'iVBORw=='}})


async def test_an_image_in_the_format_asked_for_gives_no_warning(server):
    server.play(chat(call('generate_image', prompt='A cup')), painted('image/png'), chat('Done'))
    capability = ImageGeneration(fallback_model=model_on(server, PAINTER), output_format='png', size='1K')
    assert (await Agent(model_on(server, CHAT), capabilities=[capability]).run('Draw')).output == 'Done'


async def test_an_image_in_another_format_gives_a_warning(server):
    model = model_on(server.play(painted('image/jpeg')), PAINTER)
    with pytest.warns(UnsupportedSettingWarning, match='output_format.*image/jpeg'):
        response = await ask(model, native_tools=[ImageGenerationTool(output_format='png')])
    assert response.images[0].media_type == 'image/jpeg'


async def test_the_text_of_an_unknown_block_is_not_the_answer(server):
    note = block(0, {'type': 'note'}, text_delta('Private. '))
    response = await streamed(server, CLAUDE, *note, *block(1, {'type': 'text', 'text': 'Hi'}), stop())
    assert (response.text, response.provider_details['other_blocks']) == ('Hi', [{'type': 'note'}])


async def test_a_signature_with_null_thinking(server):
    reply = claude({'type': 'thinking', 'thinking': None, 'signature': 'S'}, {'type': 'text', 'text': 'Hi'})
    model = model_on(server.play(reply), CLAUDE)
    await ask(model, [user('Hi'), await ask(model), user('More')])
    assert server.sent['messages'][1]['content'][0] == {'type': 'thinking', 'thinking': '', 'signature': 'S'}


@pytest.mark.parametrize(('made', 'sent'), [('multi_tool_use.parallel', 'multi_tool_use_parallel'), ('', '_')])
async def test_a_name_that_another_model_made_up_is_made_legal_for_claude(server, made, sent):
    history = [user('Hi'), ModelResponse([ToolCallPart(made, {}, 'a')]), ModelRequest([ToolReturnPart(made, 1, 'a')])]
    await ask(model_on(server.play(WHOLE[CLAUDE]), CLAUDE), history)
    assert server.sent['messages'][1]['content'][0]['name'] == sent


@pytest.mark.parametrize('name', WHOLE)
async def test_another_providers_summary_of_the_conversation_is_sent(server, name):
    summary = ModelResponse([CompactionPart('The code is 4711.', provider_name='elsewhere')])
    await ask(model_on(server.play(WHOLE[name]), name), [user('Hi'), summary, user('Which code?')])
    assert 'The code is 4711.' in json.dumps(server.sent)


@pytest.mark.parametrize('choice', [{}, {'message': None}])
async def test_a_filtered_choice_with_no_message(server, choice):
    server.play({'choices': [{'finish_reason': 'content_filter', **choice}]})
    with pytest.raises(ContentFilterError):
        await Agent(model_on(server, CHAT)).run('Hi')


@pytest.mark.parametrize('finish', [None, 'stop'])
async def test_an_error_inside_a_choice(server, finish):
    choice = {'message': {'content': 'Hal'}, 'finish_reason': finish, 'error': {'message': f'Lost {API_KEY}'}}
    with pytest.raises(ModelAPIError, match='Lost') as caught:
        await Agent(model_on(server.play({'choices': [choice]}), CHAT)).run('Hi')
    assert API_KEY not in str(caught.value)


async def test_a_call_with_no_arguments_that_is_sent_again_counts_once(server):
    one = [{'index': 0, 'id': 'a', 'function': {'name': 'f', 'arguments': '{}'}}]
    response = await streamed(server, CHAT, chunk(tool_calls=one), chunk('tool_calls', tool_calls=one))
    assert calls_of(response) == [('f', {})]


async def test_signed_reasoning_on_both_sides_of_text_goes_back_whole(server):
    details = [{'type': 'reasoning.text', 'index': n, 'text': 'Hm', 'signature': f'S{n}'} for n in range(2)]
    first, second = (chunk(reasoning='Hm', reasoning_details=[one]) for one in details)
    response = await streamed(server, CHAT, first, chunk(content='Hi'), second, chunk('stop'))
    await ask(model_on(server.play(chat('Hi')), CHAT), [user('Hi'), response, user('More')])
    assert server.sent['messages'][1]['reasoning_details'] == details


async def test_the_signature_of_a_call_stays_with_its_host(server):
    signed = ToolCallPart('f', {}, 'a', provider_name='openai', provider_details={'extra_content': {'google': 'S'}})
    response = ModelResponse([signed], provider_name='openai', provider_url='https://elsewhere.example/v1')
    history = [user('Hi'), response, ModelRequest([ToolReturnPart('f', 1, 'a')])]
    await ask(model_on(server.play(chat('Hi')), CHAT), history)
    assert 'extra_content' not in server.sent['messages'][1]['tool_calls'][0]


@pytest.mark.parametrize(('output', 'total'), [(9, 151), (119, 151)])
async def test_reasoning_counts_once_as_output_whether_or_not_the_server_includes_it(server, output, total):
    details = {'reasoning_tokens': 110}
    usage = {'input_tokens': 32, 'output_tokens': output, 'output_tokens_details': details, 'total_tokens': total}
    assert (await ask(model_on(server.play(document('Hi', usage=usage)), XAI))).usage.output_tokens == 119
    usage = {'prompt_tokens': 32, 'completion_tokens': output, 'completion_tokens_details': details}
    response = await streamed(server, CHAT, chunk('stop', {**usage, 'total_tokens': total}, content='Hi'))
    assert response.usage.output_tokens == 119


STEP = document(reasoning('Hm'), message('Looking.'), function_call('f', 'a', n=1), function_call('f', 'b', n=2))


def without(*keys):
    return lambda event: {key: value for key, value in event.items() if key not in keys}


def late_signature(event):
    return {**event, 'item': without('encrypted_content')(event['item'])} if 'item' in event else event


def shorter_ending(event):
    return {**event, 'response': {**STEP, 'output': STEP['output'][2:]}} if 'response' in event else event


DIALECTS = {
    'one index for all': lambda event: {**event, 'output_index': 0},
    'null indexes within an item': lambda event: {**event, 'content_index': None, 'summary_index': None},
    'no item is added': lambda event: 'added' not in event['type'] and event,
    'only items have an index': lambda event: event if 'item' in event else without('output_index')(event),
    'the signature comes last': late_signature,
    'text alone streams': lambda event: (
        ('output_text' in event['type'] or 'response' in event) and without('output_index')(event)
    ),
    'none is done, and the ending omits some': lambda event: (
        not (event['type'].endswith('.done') and event['output_index']) and shorter_ending(event)
    ),
}


@pytest.mark.parametrize('dialect', DIALECTS)
async def test_dialects_of_a_responses_stream_lose_and_repeat_nothing(server, dialect):
    response = await streamed(server, RESPONSES, *filter(None, map(DIALECTS[dialect], events(STEP))))
    assert (response.text, calls_of(response)) == ('Looking.', [('f', {'n': 1}), ('f', {'n': 2})])
    assert [(part.content, part.signature) for part in response.parts if part.part_kind == 'thinking'] == [
        ('Hm', 'sealed')
    ]


async def test_an_item_that_is_added_and_done_twice_counts_once(server):
    twice = [event for event in events(STEP) for _ in range(2 if 'item' in event else 1)]
    assert calls_of(await streamed(server, RESPONSES, *twice)) == [('f', {'n': 1}), ('f', {'n': 2})]


async def test_a_filtered_response_with_null_output(server):
    server.play({**document(status='incomplete', incomplete_details={'reason': 'content_filter'}), 'output': None})
    with pytest.raises(ContentFilterError):
        await Agent(model_on(server, RESPONSES)).run('Hi')


@pytest.mark.parametrize(
    ('name', 'tool'),
    [
        (RESPONSES, WebSearchTool(allowed_domains=[])),
        (XAI, WebSearchTool(allowed_domains=[])),
        (XAI, XSearchTool(allowed_x_handles=[])),
        (XAI, MCPServerTool(id='docs', url='https://example.com/mcp', allowed_tools=[])),
    ],
)
async def test_an_empty_allow_list_never_allows_everything(server, name, tool):
    with pytest.raises(UserError, match='empty'):
        await ask(model_on(server.play(WHOLE[name]), name), native_tools=[tool])
    assert not server.requests


async def test_an_empty_block_list_is_no_restriction_on_a_local_tool(server):
    def search(query: str):
        return 'Found'

    server.play(chat(call('search', query='tides')), chat('Done'))
    await Agent(model_on(server, CHAT), capabilities=[WebSearch(local=search, blocked_domains=[])]).run('Go')
    assert server.sent['messages'][-1]['content'] == 'Found'


@pytest.mark.parametrize(('name', 'effort'), [('gpt-5.2-prod', 'low'), ('gpt-5.2-pro', 'medium')])
async def test_a_deployment_named_prod_is_not_a_pro_model(server, name, effort):
    await ask(model_on(server.play(WHOLE[RESPONSES]), f'openai:{name}'), settings={'thinking': 'low'})
    assert server.sent['reasoning'] == {'effort': effort}


@pytest.mark.parametrize('address', ['fd20:ce::254', 'fd00:ec2::23', 'fd00:ec2::254%1', '192.0.0.192'])
def test_metadata_addresses_are_judged_forbidden_even_where_local_ones_are_allowed(address):
    assert not is_allowed(address, allow_local=True)
