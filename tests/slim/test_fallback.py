"""FallbackModel and WrapperModel."""

import asyncio

import pytest

from pydantic_ai import Agent
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import FallbackExceptionGroup, ModelAPIError, ModelHTTPError, UserError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.fallback import FallbackModel, ResponseRejected
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import Tool, ToolDefinition
from tests.slim.openai_support import WEATHER, ask, document, events, model_on, responses, user
from tests.support import Reply, call, chat, parts, scripted, sse

both_ways = pytest.mark.parametrize('stream', [False, True], ids=['whole', 'streamed'])
DOWN = ModelHTTPError(503, 'down')


def no_retries(server, name):
    model = model_on(server, name)
    model.provider.max_retries = 0
    return model


@both_ways
@pytest.mark.parametrize(
    'failure',
    [
        Reply({'error': {'message': 'busy'}}, 503),
        Reply({'choices': None, 'error': {'code': 429, 'message': 'busy'}}),
        Reply(chunks=[b'{'], cut=True),
    ],
    ids=['status', 'under 200', 'cut'],
)
async def test_the_next_provider_answers(server, stream, failure):
    server.play(failure, chat('Hello'))
    model = FallbackModel(no_retries(server, 'openai:gpt-4o'), no_retries(server, 'mistral:large'))
    response = await ask(model, stream=stream)
    assert (response.text, response.provider_name, model.model_name) == ('Hello', 'mistral', 'fallback:gpt-4o,large')


@both_ways
async def test_all_failures_are_reported(stream):
    other = ModelAPIError('other', 'gone')
    with pytest.raises(FallbackExceptionGroup) as caught:
        await ask(FallbackModel(scripted(DOWN), scripted(other)), stream=stream)
    assert caught.value.exceptions == (DOWN, other)


@both_ways
@pytest.mark.parametrize('error', [ValueError('a bug'), asyncio.CancelledError()])
async def test_other_errors_are_raised_as_they_are(stream, error):
    spare = scripted('Hello')
    with pytest.raises(type(error)):
        await ask(FallbackModel(scripted(error), spare), stream=stream)
    assert not spare.seen


async def test_a_stream_that_opened_but_said_nothing_falls_back(server):
    created, *_, failed = events(document(status='failed', error={'code': 'server_error'}))
    server.play(sse(created, failed), responses('Hello'))
    model = FallbackModel(no_retries(server, 'openai:gpt-5'), no_retries(server, 'xai:grok-4'))
    async with model_request_stream(model, [user('Hi')]) as stream:
        seen = [event async for event in stream]
    assert (seen[0].part.content, stream.get().text, stream.provider_name) == ('He', 'Hello', 'xai')


async def test_a_stream_that_has_spoken_does_not_start_again(server):
    server.play(sse(*list(events(document('Hello')))[:3]))
    spare, seen = scripted('Other'), []
    with pytest.raises(ModelAPIError, match='ended before'):
        async with model_request_stream(FallbackModel(no_retries(server, 'openai:gpt-5'), spare), [user('Hi')]) as s:
            async for event in s:
                seen.append(event)
    assert (seen[0].part.content, spare.seen) == ('He', [])


async def test_the_readers_own_error_closes_the_stream_and_does_not_fall_back():
    closed, spare = [], scripted('Other')

    async def talk(messages, info):
        try:
            yield 'Hello'
            yield ' again'
        finally:
            closed.append(True)

    with pytest.raises(ModelHTTPError):
        async with model_request_stream(FallbackModel(FunctionModel(stream_function=talk), spare), [user('Hi')]):
            raise DOWN
    assert (closed, spare.seen) == ([True], [])


async def is_a_key_error(error):
    return isinstance(error, KeyError)


@pytest.mark.parametrize('rule', [KeyError, (OSError, KeyError), is_a_key_error, [OSError, lambda error: error.args]])
async def test_fallback_on(rule):
    assert (await ask(FallbackModel(scripted(KeyError('k')), scripted('Hello'), fallback_on=rule))).text == 'Hello'
    with pytest.raises(ValueError):
        await ask(FallbackModel(scripted(ValueError()), scripted('Hello'), fallback_on=rule))


@pytest.mark.parametrize('rule', [(), 'ModelHTTPError', 503])
def test_a_wrong_fallback_on(rule):
    with pytest.raises(UserError, match='fallback_on'):
        FallbackModel('test', fallback_on=rule)


@both_ways
async def test_a_response_can_be_rejected(server, stream):
    def is_cut(response: ModelResponse):
        return response.finish_reason == 'length'

    server.play(chat('Hal', finish='length'), chat('Whole'), chat('Hal', finish='length'))
    model = FallbackModel(server.chat_model(), server.chat_model(), fallback_on=is_cut)
    assert (await ask(model, stream=stream)).text == 'Whole'
    with pytest.raises(FallbackExceptionGroup) as caught:
        await ask(model, stream=stream)
    assert [type(error) for error in caught.value.exceptions] == [ResponseRejected] * 2


async def test_each_model_prepares_the_request_its_own_way(server):
    server.play(Reply({}, 500), chat('{}'))
    second = server.chat_model(profile={'default_structured_output_mode': 'native'})
    await ask(
        FallbackModel(no_retries(server, 'openai:gpt-5'), second),
        native_tools=[WebSearchTool()],
        function_tools=[ToolDefinition(name='search', unless_native='web_search')],
        output_mode='auto',
        output_tools=[WEATHER],
        output_object=OutputObjectDefinition(json_schema=WEATHER.parameters_json_schema),
    )
    first, last = (request.body for request in server.requests)
    assert [tool.get('name', tool['type']) for tool in first['tools']] == ['web_search', 'weather']
    assert ([tool['function']['name'] for tool in last['tools']], 'response_format' in last) == (['search'], True)


@both_ways
async def test_a_wrapper_passes_everything_on(server, stream):
    inner = model_on(server.play(responses('Hello')), 'openai:gpt-5')
    wrapper = WrapperModel(inner)
    for name in 'model_name', 'system', 'base_url', 'profile', 'settings':
        assert getattr(wrapper, name) == getattr(inner, name)
    assert wrapper.supports_native(WebSearchTool())
    assert (await ask(wrapper, settings={'max_tokens': 5}, stream=stream)).text == 'Hello'
    assert (server.sent['stream'], server.sent['max_output_tokens']) == (stream, 5)


async def test_a_wrapper_adds_behaviour():
    class Polite(WrapperModel):
        async def request(self, messages, *rest):
            return await super().request([*messages, user('Please')], *rest)

    inner = scripted('Hello')
    await ask(Polite(inner))
    assert [message.parts[0].content for message in inner.seen[0][0]] == ['Hi', 'Please']


async def test_a_streamed_run_keeps_call_ids_apart(server):
    server.play(chat(call('tick', 'same')), chat(call('tick', 'same')), chat('Done'))
    agent = Agent(FallbackModel(scripted(DOWN, DOWN, DOWN), server.chat_model()), tools=[Tool(lambda: 1, name='tick')])
    async with agent.run_stream('Hi') as result:
        assert await result.get_output() == 'Done'
    assert len({part.tool_call_id for part in parts(result.all_messages(), 'tool-return')}) == 2
