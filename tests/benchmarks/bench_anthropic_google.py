"""Long histories and long streams on Anthropic's and Gemini's protocols, from a server on loopback."""

import json
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(body, content_type):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = 'HTTP/1.1'
        disable_nagle_algorithm = True

        def do_POST(self):
            self.rfile.read(int(self.headers['content-length']))
            self.send_response(200)
            self.send_header('content-type', content_type)
            self.send_header('content-length', str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(('127.0.0.1', 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f'http://127.0.0.1:{server.server_port}'
        finally:
            server.shutdown()


def claude(url):
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    return AnthropicModel('claude-sonnet-5', provider=AnthropicProvider(base_url=url, api_key='key'))


def claude_reply(words):
    """The reply whole, and as events."""
    message = {'id': 'm', 'type': 'message', 'role': 'assistant', 'model': 'claude-sonnet-5', 'content': []}
    message['usage'] = {'input_tokens': 9, 'output_tokens': 1}
    events = [
        {'type': 'message_start', 'message': message},
        {'type': 'content_block_start', 'index': 0, 'content_block': {'type': 'text', 'text': ''}},
        *({'type': 'content_block_delta', 'index': 0, 'delta': {'type': 'text_delta', 'text': word}} for word in words),
        {'type': 'content_block_stop', 'index': 0},
        {'type': 'message_delta', 'delta': {'stop_reason': 'end_turn'}, 'usage': {'output_tokens': len(words)}},
        {'type': 'message_stop'},
    ]
    whole = {**message, 'content': [{'type': 'text', 'text': ''.join(words)}], 'stop_reason': 'end_turn'}
    return whole, [f'event: {event["type"]}\ndata: {json.dumps(event)}\n\n' for event in events]


def gemini(url):
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    return GoogleModel('gemini-3-flash-preview', provider=GoogleProvider(base_url=url, api_key='key'))


def gemini_reply(words):
    """The reply whole, and as events."""

    def event(text, count, **fields):
        usage = {'promptTokenCount': 9, 'candidatesTokenCount': count}
        usage['promptTokensDetails'] = [{'modality': 'TEXT', 'tokenCount': 9}]
        candidate = {'content': {'role': 'model', 'parts': [{'text': text}]}, **fields}
        return {'candidates': [candidate], 'usageMetadata': usage, 'responseId': 'r'}

    events = [*(event(word, n) for n, word in enumerate(words)), event('', len(words), finishReason='STOP')]
    return event(''.join(words), len(words), finishReason='STOP'), [f'data: {json.dumps(one)}\n\n' for one in events]


async def long_history(model_at, reply, scale):
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, ToolCallPart, ToolReturnPart, UserPromptPart

    history = []
    for n in range(50 * scale):
        history += [
            ModelRequest([UserPromptPart(f'What is in order {n}?')]),
            ModelResponse([ToolCallPart('look_up', {'order': n}, f'call_{n}')]),
            ModelRequest([ToolReturnPart('look_up', {'items': ['tea', 'milk'], 'total': n}, f'call_{n}')]),
            ModelResponse([TextPart('Tea and milk.')]),
        ]
    with serving(json.dumps(reply(['Done.'])[0]).encode(), 'application/json') as url:
        agent = Agent(model_at(url), model_settings={'max_tokens': 1024})

        async def job():
            assert (await agent.run('Thanks', message_history=history)).output == 'Done.'

        yield job


async def long_stream(model_at, reply, scale):
    from pydantic_ai import Agent

    words = [f'word{n} ' for n in range(500 * scale)]
    with serving(''.join(reply(words)[1]).encode(), 'text/event-stream') as url:
        agent = Agent(model_at(url))

        async def job():
            async with agent.run_stream('Write') as result:
                pieces = [piece async for piece in result.stream_text(delta=True, debounce_by=None)]
            assert ''.join(pieces) == ''.join(words)

        yield job


WORKLOADS = {
    'anthropic_long_history': partial(long_history, claude, claude_reply),
    'anthropic_long_stream': partial(long_stream, claude, claude_reply),
    'google_long_history': partial(long_history, gemini, gemini_reply),
    'google_long_stream': partial(long_stream, gemini, gemini_reply),
}
