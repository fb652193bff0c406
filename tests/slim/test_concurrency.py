"""Concurrency limits."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from pydantic_ai import Agent
from pydantic_ai.concurrency import ConcurrencyLimit, ConcurrencyLimiter
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ConcurrencyLimitExceeded, UserError
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.concurrency import ConcurrencyLimitedModel
from pydantic_ai.models.function import FunctionModel
from tests.slim.openai_support import ask, user
from tests.support import call, scripted


def counts(limiter):
    return limiter.running_count, limiter.waiting_count, limiter.available_count


async def waiting(limiter):
    task = asyncio.create_task(limiter.acquire())
    await asyncio.sleep(0)
    return task


def counting_model():
    inside, seen = [], []

    async def respond(messages, info):
        inside.append(None)
        seen.append(len(inside))
        await asyncio.sleep(0.002)
        inside.pop()
        return ModelResponse([TextPart('Hello')])

    return FunctionModel(respond), seen


async def test_places_go_in_order_and_the_queue_is_bounded():
    limiter = ConcurrencyLimiter.from_limit(ConcurrencyLimit(1, max_queued=2), name='pool')
    await limiter.acquire()
    first, second = await waiting(limiter), await waiting(limiter)
    with pytest.raises(ConcurrencyLimitExceeded, match='pool is full'):
        await limiter.acquire()
    limiter.release()
    newcomer = await waiting(limiter)
    await first
    assert (second.done(), newcomer.done(), counts(limiter)) == (False, False, (1, 2, 0))
    for task in second, newcomer:
        limiter.release()
        await task
    limiter.release()
    assert counts(limiter) == (0, 0, 1)


@pytest.mark.parametrize('steps', [('cancel', 'pause', 'release'), ('cancel', 'release'), ('release', 'cancel')])
async def test_a_cancelled_waiter_loses_no_place(steps):
    limiter = ConcurrencyLimiter(1)
    await limiter.acquire()
    cancelled, next_in_line = await waiting(limiter), await waiting(limiter)
    for step in steps:
        {'cancel': cancelled.cancel, 'release': limiter.release}.get(step, list)()
        if step == 'pause':
            await asyncio.sleep(0)
    await asyncio.wait_for(next_in_line, 30)
    assert (cancelled.cancelled(), counts(limiter)) == (True, (1, 0, 0))


def test_a_waiter_whose_loop_was_closed_is_skipped():
    limiter = ConcurrencyLimiter(1)
    asyncio.run(limiter.acquire())
    loop = asyncio.new_event_loop()
    loop.set_exception_handler(lambda *args: None)
    loop.run_until_complete(waiting(limiter))
    loop.close()
    limiter.release()
    assert counts(limiter) == (0, 0, 1)


def test_one_limit_holds_across_threads_and_loops_under_cancellation():
    inner, seen = counting_model()
    limiter = ConcurrencyLimiter(3)

    async def burst(seed):
        model, chance = ConcurrencyLimitedModel(inner, limiter), random.Random(seed)

        async def give_up():
            await limiter.acquire()
            limiter.release()

        quitters = [asyncio.wait_for(give_up(), chance.random() / 50) for _ in range(10)]
        answers = await asyncio.gather(*(ask(model) for _ in range(15)), *quitters, return_exceptions=True)
        return [answer.text for answer in answers[:15]]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda seed: asyncio.run(burst(seed)), range(8))) == [['Hello'] * 15] * 8
    assert (max(seen), counts(limiter)) == (3, (0, 0, 3))


async def test_a_stream_holds_its_place_and_a_failure_frees_it():
    model = ConcurrencyLimitedModel(scripted('Hello', ValueError(), 'Again'), ConcurrencyLimit(1, max_queued=0))
    async with model_request_stream(model, [user('Hi')]) as stream:
        await stream.read()
        with pytest.raises(ConcurrencyLimitExceeded, match=model.model_name):
            await ask(model)
    with pytest.raises(ValueError):
        await ask(model, stream=True)
    assert (await ask(model)).text == 'Again'


def test_misuse():
    for wrong in (lambda: ConcurrencyLimiter(0)), (lambda: ConcurrencyLimiter(1, max_queued=-1)):
        with pytest.raises(UserError, match='max_'):
            wrong()
    with pytest.raises(UserError, match='released more often'):
        ConcurrencyLimiter(1).release()


async def test_a_streamed_run_frees_its_place_for_a_delegate():
    model = ConcurrencyLimitedModel(scripted(call('delegate'), 'Inner', 'Outer'), ConcurrencyLimit(1, max_queued=0))

    async def delegate():
        return (await Agent(model).run('Hi')).output

    async with Agent(model, tools=[delegate]).run_stream('Hi') as result:
        assert await result.get_output() == 'Outer'
