import asyncio
import contextlib
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, ValidationError, model_validator
from typing_extensions import NotRequired, TypedDict

from pydantic_ai import (
    Agent,
    AgentRunResultEvent,
    ModelAPIError,
    ModelRetry,
    NativeOutput,
    PromptedOutput,
    RunContext,
    TextOutput,
    UserError,
)
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.testing import TestModel
from tests.support import call, chat, chunk, parts, scripted, sse


def balance() -> int:
    return 42


def streaming(*responses, pause=0):
    remaining = list(responses)

    async def stream(messages, info):
        for piece in remaining.pop(0):
            await asyncio.sleep(pause)
            yield piece

    return FunctionModel(stream_function=stream)


def output_pieces(text, size):
    pieces = [text[start : start + size] for start in range(0, len(text), size)]
    return [{0: DeltaToolCall('final_result')}, *({0: DeltaToolCall(json_args=piece)} for piece in pieces)]


async def texts(agent, **options):
    async with agent.run_stream('go') as run:
        return [text async for text in run.stream_text(**{'debounce_by': None, **options})], await run.get_output()


async def outputs(agent):
    async with agent.run_stream('go') as run:
        return [output async for output in run.stream_output(debounce_by=None)]


@pytest.mark.parametrize(
    ('options', 'expected'),
    [({}, ['a ', 'a b ', 'a b c']), ({'delta': True}, ['a ', 'b ', 'c']), ({'debounce_by': 60}, ['a b c'])],
)
async def test_text(options, expected):
    assert await texts(Agent(TestModel(custom_output_text='a b c')), **options) == (expected, 'a b c')


async def test_debounce_does_not_hold_text_while_the_model_is_silent():
    seen = asyncio.Event()

    async def stream(messages, info):
        yield 'a'
        await seen.wait()
        yield 'b'

    async with Agent(FunctionModel(stream_function=stream)).run_stream('go') as run:
        async for _ in run.stream_text(debounce_by=0.01):
            seen.set()
    assert await run.get_output() == 'ab' and run.is_complete


@pytest.mark.parametrize(
    ('preamble', 'expected'), [('Let me check.', ['Let me check.', '\n\n42.']), ('\n\n', ['42.']), ('', ['42.'])]
)
async def test_text_before_a_call_is_not_the_answer(server, preamble, expected):
    server.play(chat(preamble, call('balance')), chat('42.'))
    assert await texts(Agent(server.chat_model(), tools=[balance]), delta=True) == (expected, '42.')


async def test_validators_see_partial_text_and_can_retry():
    agent = Agent(streaming(['my ', 'secret'], ['fine']))

    @agent.output_validator
    def check(ctx: RunContext, text: str) -> str:
        if 'secret' in text:
            raise ModelRetry('No secrets.')
        return text if ctx.partial_output else text.upper()

    assert await texts(agent) == (['my ', 'fine', 'FINE'], 'FINE')


async def test_leaving_early_hangs_up_and_keeps_the_text(server):
    release = threading.Event()
    server.play(sse(chunk(content='Half'), release.wait, chunk('stop', content=' more')), chat('Whole.'))
    agent, before = Agent(server.chat_model()), asyncio.all_tasks()
    async with agent.run_stream('go') as run:
        async for _ in run.stream_text(debounce_by=None):
            assert run.response.state == 'incomplete'
            break
    release.set()
    await asyncio.sleep(0.05)  # asyncio closes the abandoned iterator in a task
    assert asyncio.all_tasks() <= before and run.cancelled
    assert (run.response.text, run.response.state) == ('Half', 'interrupted')
    with pytest.raises(UserError, match='stopped'):
        await run.get_output()
    assert (await agent.run(message_history=run.all_messages())).output == 'Whole.'
    assert [message['role'] for message in server.sent['messages']] == ['user']


async def test_leaving_before_a_tool_runs_stops_it():
    ran = []
    agent = Agent(scripted(['Wait.', call('touch')]))
    agent.tool_plain(name='touch')(lambda: ran.append(1))
    async with agent.run_stream_events('go') as events:
        async for event in events:
            if event.event_kind == 'function_tool_call':
                await asyncio.sleep(0.02)
                break
    assert ran == []


async def test_cancelling_the_reader_cleans_up_first():
    log, started = [], asyncio.Event()

    async def wait() -> None:
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            log.append('cleaned')

    async def read():
        async for _ in Agent(TestModel(), tools=[wait]).run_stream_events('go'):
            pass

    task = asyncio.create_task(read())
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and log == ['cleaned']


async def test_a_broken_stream_keeps_its_text_and_usage(server):
    usage = {'prompt_tokens': 10, 'completion_tokens': 5}
    half_call = chunk(tool_calls=[{'index': 0, 'id': 'a', 'function': {'name': 'balance', 'arguments': '{'}}])
    server.play(sse(chunk(usage=usage, content='Hal'), chunk(content='f'), half_call))
    with pytest.raises(ModelAPIError, match='ended before') as caught:
        await texts(Agent(server.chat_model(), tools=[balance]))
    assert (caught.value.usage.input_tokens, caught.value.usage.output_tokens) == (10, 5)
    assert [part.content for part in caught.value.messages[-1].parts] == ['Half']


async def test_events_of_a_whole_run():
    model = streaming([{0: DeltaThinkingPart(content='Hm')}, {1: DeltaToolCall('balance')}], ['4', '2'])
    events = [event async for event in Agent(model, tools=[balance]).run_stream_events('go')]
    assert [event.event_kind for event in events] == [
        *['part_start', 'part_end'] * 2,
        *['function_tool_call', 'function_tool_result'],
        *['part_start', 'final_result', 'part_delta', 'part_end', 'agent_run_result'],
    ]
    assert events[5].result.content == 42 and events[8].delta.apply(events[6].part) == events[9].part
    assert isinstance(events[-1], AgentRunResultEvent) and events[-1].result.output == '42'


async def test_a_handler_sees_events_beside_a_stream():
    seen = []

    async def handler(ctx, events):
        async for event in events:
            seen.append(event.event_kind)
            break

    agent = Agent(scripted(call('balance'), '42'), tools=[balance], event_stream_handler=handler)
    assert await texts(agent) == (['42'], '42')
    assert seen == ['part_start', 'function_tool_call', 'part_start']


async def test_an_error_in_a_handler_ends_the_run():
    async def handler(ctx, events):
        await anext(events)
        raise KeyError('handler')

    with pytest.raises(KeyError, match='handler'):
        await Agent(TestModel()).run('go', event_stream_handler=handler)


async def test_stream_response():
    async with Agent(streaming(['a', 'b'])).run_stream('go') as run:
        seen = [(r.text, r.state) async for r in run.stream_response(debounce_by=None)]
    assert seen == [('a', 'incomplete'), ('ab', 'incomplete'), ('ab', 'complete')]


def test_sync_streaming():
    agent = Agent(TestModel(custom_output_text='a b'))
    result = agent.run_stream_sync('go')
    assert list(result.stream_text(delta=True, debounce_by=None)) == ['a ', 'b']
    assert (result.get_output(), result.is_complete, len(result.all_messages())) == ('a b', True, 2)
    assert list(agent.run_stream_sync('go').stream_output())[-1] == 'a b'
    assert list(agent.run_stream_sync('go').stream_response())[-1].text == 'a b'
    with Agent(streaming(['a'] * 1000, pause=0.01)).run_stream_sync('go') as result:
        next(result.stream_text(debounce_by=None))
    assert result.response.state == 'interrupted'


class Item(BaseModel):
    name: str
    sizes: list[float] = []


class Basket(BaseModel):
    title: str = ''
    items: list[Item]
    counts: list[int] = []
    note: str = ''


baskets = st.builds(
    Basket,
    title=st.text('a"[,\\é', max_size=4),
    items=st.lists(
        st.builds(Item, name=st.text('a]},"', max_size=4), sizes=st.lists(st.just(1.5), max_size=2)), max_size=4
    ),
    counts=st.lists(st.integers(0, 999), max_size=3),
    note=st.text('n]', max_size=3),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(baskets, st.integers(1, 9), st.sampled_from([None, 2]))
def test_partial_values_grow_toward_the_output(basket, size, indent):
    agent = Agent(streaming(output_pieces(basket.model_dump_json(indent=indent), size)), output_type=Basket)
    *partials, final = asyncio.run(outputs(agent))
    assert final == partials[-1] == basket
    for partial in partials:
        assert partial.items[:-1] == basket.items[: max(len(partial.items) - 1, 0)]
        assert partial.counts[:-1] == basket.counts[: max(len(partial.counts) - 1, 0)]


async def test_partial_values_respect_constraints_on_the_whole():
    class Short(BaseModel):
        items: list[int] = Field(min_length=3)

    class Summed(BaseModel):
        items: list[int]
        total: int = 0

        @model_validator(mode='after')
        def add_up(self):
            self.total = sum(self.items)
            return self

    class Late(BaseModel):
        items: list[int]
        end: str

    async def values(kind, text='{"items": [1, 2, 3, 4], "end": "x"}'):
        return await outputs(Agent(streaming(output_pieces(text, 1)), output_type=kind))

    assert {len(value.items) for value in await values(Short)} == {3, 4}
    assert all(value.total == sum(value.items) for value in await values(Summed))
    assert {tuple(value.items) for value in await values(Late)} == {(1, 2, 3, 4)}
    assert [1, 2] in await values(list[int], '{"response": [1, 2, 3]}')


@pytest.mark.parametrize('marker', [NativeOutput, PromptedOutput])
async def test_partial_json_text(marker):
    class Note(TypedDict):
        text: NotRequired[str]

    pieces = ['```json\n', '{"text": "a', ' b', ' c"}', '\n```']
    values = await outputs(Agent(streaming(pieces), output_type=marker(Note)))
    assert [value['text'] for value in values][:3] == ['a', 'a b', 'a b c'] and values[-1] == {'text': 'a b c'}


async def test_output_functions_never_get_cut_off_arguments():
    seen = []

    def remove(path: str) -> str:
        seen.append(path)
        return 'removed'

    agent = Agent(streaming(output_pieces(json.dumps({'path': '/srv/data/old'}), 3)), output_type=remove)
    assert (await outputs(agent), seen) == (['removed'], ['/srv/data/old'])


async def test_text_functions_apply_to_partial_text():
    def split(text: str) -> list[str]:
        return text.split()

    assert await outputs(Agent(streaming(['a', ' b']), output_type=TextOutput(split))) == [
        ['a'],
        ['a', 'b'],
        ['a', 'b'],
    ]


async def test_stream_text_refuses_structured_output():
    with pytest.raises(UserError, match='stream_output'):
        await texts(Agent(TestModel(), output_type=int))


async def test_a_stream_function_also_serves_run():
    result = await Agent(
        streaming([{0: DeltaToolCall('bal')}, {0: DeltaToolCall('ance')}], ['ok']), tools=[balance]
    ).run('go')
    assert parts(result.all_messages(), 'tool-return')[0].content == 42


@pytest.mark.parametrize('method', ['stream_text', 'stream_output', 'stream_response'])
async def test_a_node_stream_goes_on_after_its_events_were_read(method):
    async with Agent(streaming(['a', 'b', 'c'])).iter('go') as run:
        node = await run.next(run.next_node)
        async with node.stream(run.ctx) as stream:
            async for event in stream:
                if event.event_kind == 'final_result':
                    break
            seen = [getattr(item, 'text', item) async for item in getattr(stream, method)(debounce_by=None)]
            assert seen[-1] == await stream.get_output() == 'abc' and len(seen) >= 3


async def test_validating_responses_by_hand():
    pieces, titles = output_pieces('{"items": [], "title": "abcdef"}', 4), []
    async with Agent(streaming(pieces), output_type=Basket).run_stream('go') as run:
        async for response in run.stream_response(debounce_by=None):
            with contextlib.suppress(ValidationError):
                partial = response.state != 'complete'
                titles.append((await run.validate_response_output(response, allow_partial=partial)).title)
    assert 'abcd' in titles and titles[-1] == 'abcdef'


async def test_a_handler_beside_a_stream_leaves_the_answer_to_it():
    seen = []

    async def handler(ctx, events):
        seen.extend([event.event_kind async for event in events])

    assert await texts(Agent(streaming(['a', 'b']), event_stream_handler=handler), delta=True) == (['a', 'b'], 'ab')
    assert seen == ['part_start', 'final_result']


async def test_a_text_function_need_not_cope_with_a_preamble():
    def number(text: str) -> int:
        return int(text)

    model = scripted(['Let me check.', call('balance')], '42')
    assert (await outputs(Agent(model, tools=[balance], output_type=TextOutput(number))))[-1] == 42


async def test_long_partial_output_is_validated_a_bounded_number_of_times():
    class Essay(BaseModel):
        text: str

    pieces = output_pieces(json.dumps({'text': 'word ' * 20_000}), 5)
    values = await outputs(Agent(streaming(pieces), output_type=Essay))
    assert 1000 < len(values) < 2000 and len(values[-1].text) == 100_000


def test_sync_streams_can_be_read_from_other_threads():
    streams = [Agent(streaming(['a'] * 20, pause=0.001)).run_stream_sync('go') for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        read = pool.map(lambda stream: ''.join(stream.stream_text(delta=True, debounce_by=None)), streams)
        assert Agent('test').run_sync('go').output and list(read) == ['a' * 20] * 3
