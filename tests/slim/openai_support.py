"""Scripted Responses replies, and checks of request bodies against the official SDKs' types."""

import functools
import importlib
import json

import jsonschema
import pytest
from pydantic import TypeAdapter

from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models import ModelRequestParameters, infer_model
from pydantic_ai.providers import infer_provider
from pydantic_ai.tools import ToolDefinition
from tests.support import API_KEY, sse

WEATHER = ToolDefinition(
    name='weather',
    description='Look up the weather.',
    parameters_json_schema={'type': 'object', 'properties': {'city': {'type': 'string'}}, 'required': ['city']},
)
_SDK_TYPES = {
    'responses': 'openai.types.responses.response_create_params.ResponseCreateParamsBase',
    'chat': 'openai.types.chat.completion_create_params.CompletionCreateParamsBase',
    'mistral': 'mistralai.client.models.ChatCompletionStreamRequestTypedDict',
}


@functools.cache
def _validator(protocol):
    module, _, name = _SDK_TYPES[protocol].rpartition('.')
    schema = TypeAdapter(getattr(importlib.import_module(module), name)).json_schema()
    for node in schema, *schema['$defs'].values():
        if 'properties' in node:
            node['additionalProperties'] = False
            if 'schema_definition' in node['properties']:  # Mistral's SDK renames it on the wire
                node['properties']['schema'], node['required'] = {'type': 'object'}, ['name', 'schema']
    schema['properties']['stream'] = {'type': 'boolean'}
    return jsonschema.Draft202012Validator(schema)


def checked(body, protocol='responses'):
    """The body, once it is known to fit the SDK's type with no unknown field."""
    _validator(protocol).validate(body)
    return body


def model_on(server, name):
    """The model of that string, served by the scripted server."""

    def provider(prefix):
        with pytest.MonkeyPatch.context() as patch:
            for variable in 'OPENAI', 'XAI', 'MISTRAL', 'ANTHROPIC', 'GOOGLE', prefix.upper():
                patch.setenv(f'{variable}_API_KEY', API_KEY)
                patch.setenv(f'{variable}_BASE_URL', server.url)
            patch.setenv('GOOGLE_GEMINI_BASE_URL', server.url)
            return infer_provider(prefix)

    return infer_model(name, provider)


def user(*content):
    return ModelRequest([UserPromptPart(content[0] if len(content) == 1 and isinstance(content[0], str) else content)])


async def ask(model, messages=None, settings=None, stream=False, **parameters):
    options = {'model_settings': settings, 'model_request_parameters': ModelRequestParameters(**parameters)}
    if not stream:
        return await model_request(model, messages or [user('Hi')], **options)
    async with model_request_stream(model, messages or [user('Hi')], **options) as response:
        async for _ in response:
            pass
        return response.get()


def message(text, id='msg_1', annotations=(), **fields):
    content = [{'type': 'output_text', 'text': text, 'annotations': list(annotations)}]
    return {'type': 'message', 'id': id, 'role': 'assistant', 'status': 'completed', 'content': content, **fields}


def function_call(name, id='call_1', /, **args):
    return {'type': 'function_call', 'id': f'fc_{id}', 'call_id': id, 'name': name, 'arguments': json.dumps(args)}


def reasoning(*summaries, id='rs_1', secret='sealed'):
    summary = [{'type': 'summary_text', 'text': text} for text in summaries]
    return {'type': 'reasoning', 'id': id, 'summary': summary, 'encrypted_content': secret}


def document(*items, **fields):
    output = [message(item) if isinstance(item, str) else item for item in items]
    usage = {'input_tokens': 10, 'output_tokens': 5}
    return {'id': 'resp_1', 'status': 'completed', 'error': None, 'output': output, 'usage': usage, **fields}


def events(whole):
    """A response as OpenAI streams it."""

    def halves(kind, text, **place):
        return [{'type': kind, 'delta': piece, **place} for piece in (text[: len(text) // 2], text[len(text) // 2 :])]

    yield {'type': 'response.created', 'response': {**whole, 'status': 'in_progress', 'output': [], 'usage': None}}
    for index, item in enumerate(whole['output']):
        place = {'output_index': index, 'item_id': item.get('id')}
        blank = {key: type(item[key])() for key in ('arguments', 'content', 'summary') if key in item}
        yield {'type': 'response.output_item.added', 'output_index': index, 'item': {**item, **blank}}
        if item['type'] == 'function_call':
            yield from halves('response.function_call_arguments.delta', item['arguments'], **place)
        for n, block in enumerate(item.get('summary', ())):
            yield from halves('response.reasoning_summary_text.delta', block['text'], summary_index=n, **place)
        for n, block in enumerate(item.get('content', ())):
            text = block.get('text') or block.get('refusal')
            yield from halves(f'response.{block["type"]}.delta', text, content_index=n, **place)
        yield {'type': 'response.output_item.done', 'output_index': index, 'item': item}
    yield {'type': f'response.{whole["status"]}', 'response': whole}


def responses(*items, **fields):
    """A reply of the Responses API, streamed if the request asks for that."""
    whole = document(*items, **fields)
    return lambda request: sse(*events(whole)) if request.body.get('stream') else whole
