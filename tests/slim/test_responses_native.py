"""Native tools on the Responses API."""

import base64

import pytest

from pydantic_ai.exceptions import UnsupportedSettingWarning, UserError
from pydantic_ai.messages import ModelMessagesTypeAdapter, UploadedFile
from pydantic_ai.native_tools import (
    CodeExecutionTool,
    FileSearchTool,
    ImageGenerationTool,
    MCPServerTool,
    WebFetchTool,
    WebSearchTool,
)
from tests.slim.openai_support import WEATHER, ask, checked, message, model_on, reasoning, responses, user

pytestmark = pytest.mark.filterwarnings('error::pydantic_ai.exceptions.UnsupportedSettingWarning')
PIXELS = base64.b64encode(b'pixels').decode()
IMAGE = {'type': 'image_generation_call', 'id': 'ig_1', 'status': 'generating', 'result': PIXELS}
SOURCES = [{'type': 'url', 'url': 'https://a.example'}]


@pytest.fixture
def model(server):
    return model_on(server.play(responses('Hello')), 'openai:gpt-5')


@pytest.mark.parametrize(
    ('tool', 'expected'),
    [
        (
            WebSearchTool(allowed_domains=['a.example'], user_location={'city': 'Oslo'}, external_web_access=False),
            {
                'type': 'web_search',
                'search_context_size': 'medium',
                'user_location': {'type': 'approximate', 'city': 'Oslo'},
                'filters': {'allowed_domains': ['a.example']},
                'external_web_access': False,
            },
        ),
        (
            CodeExecutionTool(files=[UploadedFile('file-1', 'openai')]),
            {'type': 'code_interpreter', 'container': {'type': 'auto', 'file_ids': ['file-1']}},
        ),
        (
            FileSearchTool(file_store_ids=('vs_1',), max_num_results=3),
            {'type': 'file_search', 'vector_store_ids': ['vs_1'], 'max_num_results': 3},
        ),
        (
            MCPServerTool(id='docs', url='https://a.example', authorization_token='t', allowed_tools=['find']),
            {
                'type': 'mcp',
                'server_label': 'docs',
                'server_url': 'https://a.example',
                'require_approval': 'never',
                'authorization': 't',
                'allowed_tools': ['find'],
            },
        ),
        (
            MCPServerTool(id='mail', url='x-openai-connector:connector_gmail'),
            {'type': 'mcp', 'server_label': 'mail', 'connector_id': 'connector_gmail', 'require_approval': 'never'},
        ),
        (
            ImageGenerationTool(aspect_ratio='3:2', output_format='webp', output_compression=0, quality='low'),
            {
                'type': 'image_generation',
                'size': '1536x1024',
                'output_format': 'webp',
                'output_compression': 0,
                'quality': 'low',
            },
        ),
    ],
)
async def test_definitions(server, model, tool, expected):
    await ask(model, native_tools=[tool])
    assert checked(server.sent)['tools'] == [expected]


@pytest.mark.parametrize(
    'tool',
    [
        WebSearchTool(max_uses=1),
        ImageGenerationTool(size='2K'),
        ImageGenerationTool(aspect_ratio='16:9'),
        ImageGenerationTool(output_compression=50),
        CodeExecutionTool(files=[UploadedFile('file-1', 'anthropic')]),
    ],
)
async def test_an_option_that_is_left_out_warns(server, model, tool):
    with pytest.warns(UnsupportedSettingWarning):
        await ask(model, native_tools=[tool])
    checked(server.sent)


@pytest.mark.parametrize(
    ('tool', 'reason'),
    [
        (WebSearchTool(blocked_domains=['a.example']), 'cannot enforce `blocked_domains`'),
        (ImageGenerationTool(size='1024x1024', aspect_ratio='2:3'), 'aspect ratio'),
        (WebFetchTool(), 'no native WebFetchTool'),
    ],
)
async def test_what_cannot_be_done_is_refused(server, model, tool, reason):
    with pytest.raises(UserError, match=reason):
        await ask(model, native_tools=[tool])
    assert not server.requests


async def test_chat_completions_points_to_responses(server):
    with pytest.raises(UserError, match='openai-responses:gpt-4o'):
        await ask(model_on(server, 'openai:gpt-4o'), native_tools=[WebSearchTool()])


@pytest.mark.parametrize('stream', [False, True])
@pytest.mark.parametrize(
    ('item', 'name', 'args', 'result'),
    [
        (
            {'type': 'web_search_call', 'action': {'type': 'search', 'query': 'q', 'sources': SOURCES}},
            'web_search',
            {'type': 'search', 'query': 'q'},
            {'sources': SOURCES},
        ),
        (
            {
                'type': 'code_interpreter_call',
                'code': '1',
                'container_id': 'c',
                'outputs': [{'type': 'logs', 'logs': '1'}],
            },
            'code_execution',
            {'code': '1', 'container_id': 'c'},
            {'logs': ['1']},
        ),
        (
            {'type': 'file_search_call', 'queries': ['q'], 'results': [{'text': 'found'}]},
            'file_search',
            {'queries': ['q']},
            {'results': [{'text': 'found'}]},
        ),
        (
            {'type': 'mcp_call', 'server_label': 'docs', 'name': 'f', 'arguments': '{"n":1}', 'output': 'found'},
            'mcp_server:docs',
            {'action': 'call_tool', 'tool_name': 'f', 'tool_args': {'n': 1}},
            {'output': 'found'},
        ),
    ],
)
async def test_calls_results_and_citations_are_in_the_history(server, model, stream, item, name, args, result):
    citation = {'type': 'url_citation', 'url': 'https://a.example', 'title': 'A', 'start_index': 0, 'end_index': 2}
    server.play(responses(reasoning(), {**item, 'id': 'n_1', 'status': 'completed'}, message('So.', 'm', [citation])))
    stored = ModelMessagesTypeAdapter.dump_json([await ask(model, stream=stream)])
    (response,) = ModelMessagesTypeAdapter.validate_json(stored)
    ((call, returned),) = response.native_tool_calls
    assert (call.tool_name, call.args, returned.content) == (name, args, {'status': 'completed', **result})
    assert response.parts[-1].provider_details == {'annotations': [citation]}
    await ask(model, [user('Hi'), response, user('More')])
    assert [sent.get('id') for sent in checked(server.sent)['input']] == [None, 'rs_1', 'n_1', 'm', None]


async def test_a_failed_call_and_a_chart(server, model):
    failed = {'type': 'mcp_call', 'id': 'a', 'server_label': 's', 'name': 'f', 'error': {'message': 'down'}}
    chart = {'type': 'image', 'url': f'data:image/png;base64,{PIXELS}'}
    server.play(responses(failed, {'type': 'code_interpreter_call', 'id': 'b', 'outputs': [chart]}))
    response = await ask(model)
    assert [result.outcome for _, result in response.native_tool_calls] == ['failed', 'success']
    assert [image.data for image in response.images] == [b'pixels']


@pytest.mark.parametrize('stream', [False, True])
async def test_an_image_is_stored_once_and_goes_back_by_id(server, model, stream):
    server.play(responses({**IMAGE, 'output_format': 'webp'}))
    response = await ask(model, stream=stream, allow_image_output=True, allow_text_output=False)
    assert (checked(server.sent)['tools'], server.sent['tool_choice']) == ([{'type': 'image_generation'}], 'required')
    assert [(image.media_type, image.data) for image in response.images] == [('image/webp', b'pixels')]
    assert ModelMessagesTypeAdapter.dump_json([response]).count(PIXELS.encode()) == 1
    await ask(model, [user('Draw'), response, user('Bluer')])
    assert server.sent['input'][1] == {'type': 'image_generation_call', 'id': 'ig_1'}
    await ask(model, [user('Draw'), response, user('Bluer')], {'openai_store': False})
    assert checked(server.sent)['input'][1]['result'] == PIXELS


async def test_tool_choice_none_leaves_native_tools_usable(server, model):
    await ask(model, settings={'tool_choice': 'none'}, function_tools=[WEATHER], native_tools=[WebSearchTool()])
    assert ([tool['type'] for tool in server.sent['tools']], server.sent['tool_choice']) == (['web_search'], 'auto')
