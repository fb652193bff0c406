"""The cost of the UI adapters: for each token, and for each message of the history that a client sends."""

import json


def talker(words):
    from pydantic_ai import Agent
    from pydantic_ai.models.function import FunctionModel

    async def stream(messages, info):
        for _ in range(words):
            yield ' word'

    return Agent(FunctionModel(stream_function=stream))


def over_http(adapter, words, body):
    import httpx
    from starlette.applications import Starlette
    from starlette.routing import Route

    agent, content = talker(words), json.dumps(body)

    async def chat(request):
        return await adapter.dispatch_request(request, agent=agent)

    transport = httpx.ASGITransport(Starlette(routes=[Route('/', chat, methods=['POST'])]))

    async def job():
        async with httpx.AsyncClient(transport=transport, headers={'content-type': 'application/json'}) as client:
            assert (await client.post('http://test/', content=content)).text.count(' word') == words

    return job


def vercel(words, turns):
    from pydantic_ai.ui.vercel_ai import VercelAIAdapter

    user, messages = {'id': 'u', 'role': 'user', 'parts': [{'type': 'text', 'text': 'go'}]}, []
    for n in range(turns):
        tool = {'type': 'tool-f', 'toolCallId': f'c{n}', 'state': 'output-available', 'input': {'n': n}, 'output': n}
        messages += user, {'id': f'a{n}', 'role': 'assistant', 'parts': [tool, {'type': 'text', 'text': 'ok'}]}
    return over_http(VercelAIAdapter, words, {'trigger': 'submit-message', 'id': 'c', 'messages': [*messages, user]})


async def vercel_tokens(scale):
    yield vercel(1000 * scale, 0)


async def vercel_history(scale):
    yield vercel(1, 100 * scale)


async def ag_ui_tokens(scale):
    from pydantic_ai.ui.ag_ui import AGUIAdapter

    body = {'threadId': 't', 'runId': 'r', 'messages': [{'id': 'u', 'role': 'user', 'content': 'go'}]}
    yield over_http(AGUIAdapter, 1000 * scale, {**body, 'state': {}, 'tools': [], 'context': [], 'forwardedProps': {}})


WORKLOADS = {'vercel_tokens': vercel_tokens, 'vercel_history': vercel_history, 'ag_ui_tokens': ag_ui_tokens}
