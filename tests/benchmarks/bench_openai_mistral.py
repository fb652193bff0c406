"""Long histories and long streams on the Responses API and on Mistral, from a server on loopback."""

import json
import runpy
from functools import partial
from pathlib import Path

_shared = runpy.run_path(str(Path(__file__).with_name('bench_anthropic_google.py')))
long_history, long_stream = _shared['long_history'], _shared['long_stream']


def gpt(url):
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return OpenAIResponsesModel('gpt-5.2', provider=OpenAIProvider(base_url=url, api_key='key'))


def gpt_reply(words):
    """The reply whole, and as events."""
    blank = {'type': 'message', 'id': 'msg_1', 'role': 'assistant', 'status': 'completed', 'content': []}
    item = {**blank, 'content': [{'type': 'output_text', 'text': ''.join(words), 'annotations': []}]}
    begun = {'id': 'resp_1', 'object': 'response', 'created_at': 1, 'model': 'gpt-5.2', 'output': []}
    usage = {'input_tokens': 9, 'output_tokens': len(words), 'total_tokens': 9 + len(words)}
    whole = {**begun, 'status': 'completed', 'output': [item], 'usage': usage}
    place = {'item_id': 'msg_1', 'output_index': 0, 'content_index': 0, 'logprobs': []}
    events = [
        {'type': 'response.created', 'response': {**begun, 'status': 'in_progress'}},
        {'type': 'response.output_item.added', 'output_index': 0, 'item': blank},
        *({'type': 'response.output_text.delta', 'delta': word, **place} for word in words),
        {'type': 'response.output_item.done', 'output_index': 0, 'item': item},
        {'type': 'response.completed', 'response': whole},
    ]
    numbered = [{**event, 'sequence_number': n} for n, event in enumerate(events)]
    return whole, [f'event: {event["type"]}\ndata: {json.dumps(event)}\n\n' for event in numbered]


def mistral(url):
    from pydantic_ai.models.mistral import MistralModel
    from pydantic_ai.providers.mistral import MistralProvider

    return MistralModel('mistral-large-latest', provider=MistralProvider(base_url=url, api_key='key'))


def mistral_reply(words):
    """The reply whole, and as events."""

    def reply(field, text, finish=None, **extra):
        choice = {'index': 0, field: {'content': text}, 'finish_reason': finish}
        return {'id': 'r', 'object': 'chat.completion', 'created': 1, 'model': 'large', 'choices': [choice], **extra}

    usage = {'prompt_tokens': 9, 'completion_tokens': len(words), 'total_tokens': 9 + len(words)}
    events = [*(reply('delta', word) for word in words), reply('delta', '', 'stop', usage=usage)]
    lines = [f'data: {json.dumps(event)}\n\n' for event in events]
    return reply('message', ''.join(words), 'stop', usage=usage), [*lines, 'data: [DONE]\n\n']


WORKLOADS = {
    'responses_long_history': partial(long_history, gpt, gpt_reply),
    'responses_long_stream': partial(long_stream, gpt, gpt_reply),
    'mistral_long_history': partial(long_history, mistral, mistral_reply),
    'mistral_long_stream': partial(long_stream, mistral, mistral_reply),
}
