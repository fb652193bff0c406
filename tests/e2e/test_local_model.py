"""A real model. It is small, so these tests are about protocol and shape, and its tasks are easy."""

import subprocess
import sys

import pytest
from pydantic import BaseModel

from pydantic_ai import Agent, ModelRequest, ModelRetry, NativeOutput, PromptedOutput, Tool, ToolOutput, UserPromptPart
from pydantic_ai.direct import model_request
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.local import LocalModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider
from tests.local import real_model
from tests.support import parts

llama = real_model.llama
QUESTION = 'What is the weather in Paris?'
SETTINGS = {'temperature': 0, 'max_tokens': 100}


class Weather(BaseModel):
    """A report of the weather."""

    city: str
    temperature_c: int


class Joke(BaseModel):
    """A joke."""

    punchline: str


def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    return f'23 C and cloudy in {city}'


async def ask(agent, streamed, prompt=QUESTION, **options):
    """The output, the messages and the usage of a run."""
    if not streamed:
        result = await agent.run(prompt, **options)
        return result.output, result.all_messages(), result.usage
    async with agent.run_stream(prompt, **options) as stream:
        assert len([partial async for partial in stream.stream_output(debounce_by=None)]) > 1
        return await stream.get_output(), stream.all_messages(), stream.usage


def openai(llama):
    return OpenAIProvider(base_url=f'{llama.url}/v1', api_key=llama.api_key)


PROTOCOLS = {
    'local': lambda llama: LocalModel(),
    'chat': lambda llama: OpenAIChatModel('smol', provider=openai(llama)),
    'responses': lambda llama: OpenAIResponsesModel('smol', provider=openai(llama)),
    'anthropic': lambda llama: AnthropicModel('smol', provider=AnthropicProvider(llama.url, llama.api_key)),
}


@pytest.mark.parametrize('streamed', [False, True])
@pytest.mark.parametrize('protocol', PROTOCOLS)
async def test_a_tool_is_called_over_every_protocol(llama, protocol, streamed):
    agent = Agent(PROTOCOLS[protocol](llama), tools=[get_weather], model_settings=SETTINGS)
    output, messages, usage = await ask(agent, streamed)
    [call], [result] = parts(messages, 'tool-call'), parts(messages, 'tool-return')
    assert (call.args_as_dict(), call.tool_call_id) == ({'city': 'Paris'}, result.tool_call_id)
    assert '23' in output
    assert usage.requests == 2 and usage.input_tokens > 200 and usage.output_tokens > 20


@pytest.mark.parametrize(
    ('output_type', 'streamed'),
    [
        (Weather, False),
        (Weather, True),
        (ToolOutput(Weather, name='report'), True),
        (NativeOutput(Weather), True),
        (PromptedOutput(Weather), False),
        ([Weather, Joke], False),
    ],
)
async def test_a_tool_and_a_typed_output_work_together(llama, output_type, streamed):
    output, messages, usage = await ask(Agent('local:', tools=[get_weather], output_type=output_type), streamed)
    assert output == Weather(city='Paris', temperature_c=23)
    assert (usage.requests, usage.tool_calls) == (2, 1)
    assert llama.url.encode() not in ModelMessagesTypeAdapter.dump_json(messages)


async def test_the_usage_of_both_phases_is_counted(llama):
    agent = Agent('local:', tools=[get_weather])
    prose = (await agent.run(QUESTION)).all_messages()
    typed = (await agent.run(QUESTION, output_type=Weather)).all_messages()
    second_phase = (await Agent('local:', output_type=Weather).run(message_history=typed[:3])).usage
    assert typed[3].usage.input_tokens == prose[3].usage.input_tokens + second_phase.input_tokens
    assert typed[3].usage.output_tokens > max(prose[3].usage.output_tokens, second_phase.output_tokens)


async def test_a_scalar_output_and_a_second_turn(llama):
    agent = Agent('local:', tools=[get_weather], output_type=int)
    first = await agent.run('What is the temperature in Paris?')
    second = await agent.run('Say that number again.', message_history=first.all_messages())
    assert first.output == 23 and second.output == 23


async def test_a_rejected_answer_is_asked_for_again(llama):
    agent, seen = Agent('local:', tools=[get_weather], output_type=Weather), []

    @agent.output_validator
    def reject_once(weather: Weather) -> Weather:
        seen.append(weather)
        if len(seen) == 1:
            raise ModelRetry('Check the temperature.')
        return weather

    assert (await agent.run(QUESTION)).output.city == 'Paris' and len(seen) == 2


async def test_the_default_model_is_made_to_answer_once_it_repeats_itself(llama):
    history = [ModelRequest([UserPromptPart('Get the weather in Paris five times.')])]
    for id in 'ab':
        history.append(ModelResponse([ToolCallPart('get_weather', '{"city": "Paris"}', id)]))
        history.append(ModelRequest([ToolReturnPart('get_weather', 'Unknown yet. Call get_weather again.', id)]))
    with_tool, without = [
        await Agent('local:', tools=tools, model_settings={'max_tokens': 5}).run(message_history=history)
        for tools in ([get_weather], [])
    ]
    assert (with_tool.output, with_tool.usage.input_tokens) == (without.output, without.usage.input_tokens)


async def test_a_required_tool_is_called_even_if_the_model_would_rather_talk(llama):

    async def respond(choice):
        return await model_request(
            'local:',
            [ModelRequest([UserPromptPart('Say hello')])],
            model_settings={**SETTINGS, 'tool_choice': choice},
            model_request_parameters=ModelRequestParameters(function_tools=[Tool(get_weather).tool_def]),
        )

    assert (await respond('none')).tool_calls == []
    [call] = (await respond('required')).tool_calls
    assert (call.tool_name, list(call.args_as_dict())) == ('get_weather', ['city'])


def test_the_demo(llama, pytestconfig):
    printed = subprocess.check_output([sys.executable, pytestconfig.rootpath / 'docs/examples/demo.py'], text=True)
    assert [line.split()[0] for line in printed.splitlines()] == ['user', 'model', 'tool', 'model', 'output', 'usage']
    assert 'units_in_stock=37' in printed
