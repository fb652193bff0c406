"""Only lower bounds on waits are checked here, which hold on any machine. The rates reached are in the benchmark."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from pydantic_ai import Agent, ModelHTTPError, UserError
from pydantic_ai.batch import Batch, RateLimit
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.recorded import RecordedModel
from pydantic_ai.usage import RequestUsage
from tests.support import Reply, call, chat, scripted

GAP = 0.05
PER_MINUTE = 60 / GAP
SLACK = 0.03


def refusal(seconds=0.01, code='rate_limit_exceeded'):
    return Reply({'error': {'code': code}}, 429, {'retry-after': str(seconds)})


def counting(tokens=2):
    async def respond(messages, info):
        return ModelResponse([TextPart('ok')], usage=RequestUsage(input_tokens=1, output_tokens=tokens - 1))

    return FunctionModel(respond)


async def seconds_taken(work):
    start = time.monotonic()
    await work
    return time.monotonic() - start


async def ignore_events(ctx, events):
    async for _ in events:
        pass


@pytest.mark.parametrize('handler', [None, ignore_events])
@pytest.mark.parametrize('kind', ['http', 'function', 'mixed'])
async def test_the_request_limit_holds_for_any_model(server, kind, handler):
    http = server.play(chat('ok')).chat_model()
    model = {'http': http, 'function': counting(), 'mixed': FallbackModel(http, counting())}[kind]
    limit = RateLimit(requests_per_minute=PER_MINUTE)
    batch = Batch(Agent(model), ['a'] * 6, rate_limit=limit, event_stream_handler=handler)
    assert await seconds_taken(batch.run()) > 5 * GAP - SLACK
    assert batch.totals.succeeded == 6


def test_batches_runs_and_threads_share_a_limit():
    limit = RateLimit(requests_per_minute=PER_MINUTE)
    start = time.monotonic()
    with ThreadPoolExecutor() as threads:
        jobs = [threads.submit(Batch(Agent(counting()), ['a'] * 3, rate_limit=limit).run_sync) for _ in range(2)]
        jobs += [threads.submit(Agent(counting(), capabilities=[limit]).run_sync, 'a') for _ in range(2)]
    assert all(job.result() for job in jobs)
    assert time.monotonic() - start > 7 * GAP - SLACK


async def test_a_sync_run_in_the_loop_does_not_wait_for_the_batch_that_it_blocks():
    agent = Agent(counting(), capabilities=[RateLimit(requests_per_minute=PER_MINUTE)])
    assert [agent.run_sync('again').output async for _ in Batch(agent, ['a'] * 3)] == ['ok'] * 3


async def test_a_limit_given_twice_counts_once():
    limit = RateLimit(requests_per_minute=0.001)
    batch = Batch(Agent(counting(), capabilities=[limit]), ['a'], rate_limit=limit)
    assert (await asyncio.wait_for(batch.run(), 30))[0].output == 'ok'


async def test_delegates_wait_too():
    agent, delegate = Agent(scripted(call('ask'), 'done')), Agent(counting())

    @agent.tool_plain
    def ask() -> list[str]:
        return [delegate.run_sync('?').output, *(result.output for result in Batch(delegate, ['?'] * 3))]

    run = agent.run('go', capabilities=[RateLimit(requests_per_minute=PER_MINUTE)])
    assert await seconds_taken(run) > 5 * GAP - SLACK


async def test_the_providers_own_retries_wait_too(server):
    server.play(*[Reply({}, 503, {'retry-after': '0'})] * 4, chat('ok'))
    agent = Agent(server.chat_model(max_retries=4), capabilities=[RateLimit(requests_per_minute=PER_MINUTE)])
    assert await seconds_taken(agent.run('a')) > 4 * GAP - SLACK


@pytest.mark.parametrize(('prompt', 'concurrency'), [('word ' * 800, 6), ('short', 1)])
async def test_the_token_limit_holds_for_long_prompts_and_long_answers(prompt, concurrency):
    limit = RateLimit(tokens_per_minute=1000 * PER_MINUTE)
    batch = Batch(Agent(counting(1000)), [prompt] * 6, rate_limit=limit, concurrency=concurrency)
    assert await seconds_taken(batch.run()) > 5 * GAP - SLACK


async def test_tokens_that_were_not_used_are_given_back():
    limit = RateLimit(tokens_per_minute=6000)
    batch = Batch(Agent(counting()), ['a'] * 3, rate_limit=limit, model_settings={'max_tokens': 100_000})
    assert len(await asyncio.wait_for(batch.run(), 60)) == 3


async def test_a_429_pauses_the_other_items_even_without_a_declared_limit(server):
    times = []

    def timed(reply):
        return lambda request: times.append(time.monotonic()) or (reply(request) if callable(reply) else reply)

    server.play(timed(refusal(0.3)), timed(chat('ok')))
    agent = Agent(server.chat_model(max_retries=0))

    async def items():
        yield 'a'
        while not times:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.15)
        yield 'b'

    assert [result.output for result in await Batch(agent, items()).run()] == ['ok', 'ok']
    assert min(times[1:]) - times[0] > 0.3 - SLACK


async def test_a_429_slows_the_pace():
    model = scripted(ModelHTTPError(429, 'm', headers={'retry-after': '0'}), *['ok'] * 11)
    batch = Batch(Agent(model), ['a'] * 11, rate_limit=RateLimit(requests_per_minute=PER_MINUTE))
    assert await seconds_taken(batch.run()) > 10 * GAP * 1.25
    assert batch.totals.succeeded == 11


@pytest.mark.parametrize('handler', [None, ignore_events])
@pytest.mark.parametrize('fallback', [False, True])
async def test_no_item_is_lost_when_the_providers_retries_run_out(server, handler, fallback):
    model = server.play(*[refusal()] * 7, chat('ok')).chat_model()
    agent = Agent(FallbackModel(model, model) if fallback else model, event_stream_handler=handler)
    (result,) = await Batch(agent, ['a']).run()
    assert (result.output, result.usage.requests, len(server.requests)) == ('ok', 1, 8)


@pytest.mark.parametrize(
    ('reply', 'requests'), [(refusal(), 3), (refusal(3600), 1), (refusal(code='insufficient_quota'), 1)]
)
async def test_it_gives_up_where_waiting_does_not_help(server, reply, requests):
    agent = Agent(server.play(reply).chat_model(max_retries=0))
    results = await asyncio.wait_for(Batch(agent, ['a', 'b'], rate_limit=RateLimit(max_retries=2)).run(), 60)
    assert [result.error.status_code for result in results] == [429, 429]
    assert len(server.requests) == 2 * requests


async def test_it_gives_up_after_max_wait(server):
    agent = Agent(server.play(refusal(0.1)).chat_model(max_retries=0))
    (result,) = await Batch(agent, ['a'], rate_limit=RateLimit(max_retries=1000, max_wait=0.35)).run()
    assert result.error.status_code == 429
    assert len(server.requests) <= 4


async def test_replayed_requests_do_not_wait(server, tmp_path):
    agent = Agent(RecordedModel(server.play(chat('ok')).chat_model(), tmp_path))
    batch = Batch(agent, ['a'] * 3, concurrency=1, rate_limit=RateLimit(requests_per_minute=0.001))
    assert len(await asyncio.wait_for(batch.run(), 60)) == 3


@pytest.mark.parametrize('options', [{'requests_per_minute': 0}, {'tokens_per_minute': float('nan')}, {'max_wait': -1}])
def test_bad_limits(options):
    with pytest.raises(UserError, match=next(iter(options))):
        RateLimit(**options)
