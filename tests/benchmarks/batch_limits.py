"""Shows how batches meet a rate limit, and that their memory is flat. It exits with 1 if a goal is missed.

From the project's root: `python -m tests.benchmarks.batch_limits [rate|memory]`
"""

import asyncio
import multiprocessing
import resource
import sys
import tempfile
import threading
import time
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from pydantic_ai import Agent
from pydantic_ai.batch import Batch, RateLimit
from tests.benchmarks.bench_batch import documents, extractor
from tests.support import Reply, Server, chat

DOCUMENTS, PER_SECOND, LATENCY = 200, 20, 0.2
ITEMS, EARLY = 100_000, 10_000
MAX_GROWTH_MB = 5


class Gate:
    """Lets `PER_SECOND` requests through in any one second, and refuses the rest."""

    def __init__(self):
        self.recent, self.refused, self.lock = deque(), 0, threading.Lock()

    def __call__(self, request):
        with self.lock:
            now = time.monotonic()
            while self.recent and self.recent[0] <= now - 1:
                self.recent.popleft()
            if len(self.recent) >= PER_SECOND:
                self.refused += 1
                return Reply({'error': {'code': 'rate_limit_exceeded'}}, 429, {'retry-after': '1'})
            self.recent.append(now)
        time.sleep(LATENCY)
        return chat('ok')(request)


async def with_semaphore(agent):
    places = asyncio.Semaphore(16)

    async def run(document):
        async with places:
            return await agent.run(document)

    results = await asyncio.gather(*map(run, documents(DOCUMENTS)), return_exceptions=True)
    return sum(isinstance(result, Exception) for result in results)


def with_batch(**limits):
    async def run(agent):
        batch = Batch(agent, documents(DOCUMENTS), rate_limit=RateLimit(**limits), progress=False)
        await batch.run()
        return batch.totals.failed

    return run


def rate():
    print(f'{DOCUMENTS} documents, 16 at once, against a server that allows {PER_SECOND} requests a second')
    print(f'{"":32}{"429s":>6}{"lost":>6}{"of the allowed rate":>21}')
    ways = {
        'gather and a semaphore': with_semaphore,
        'Batch, no limit declared': with_batch(),
        'Batch, limit declared': with_batch(requests_per_minute=60 * PER_SECOND),
    }
    for name, way in ways.items():
        with Server() as server:
            agent = Agent(server.play(gate := Gate()).chat_model())
            start = time.monotonic()
            lost = asyncio.run(way(agent))
            share = (DOCUMENTS - lost) / (time.monotonic() - start) / PER_SECOND
        print(f'{name:32}{gate.refused:6}{lost:6}{share:21.0%}')
    return gate.refused < 10 and not lost and share >= 0.9


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == 'darwin' else 2**10)


async def peaks(count, checkpoint):
    async for _ in (batch := Batch(extractor(), documents(count), checkpoint=checkpoint, progress=False)):
        pass
    assert batch.totals.succeeded == count
    return peak_mb(), time.process_time()


def measure(count, checkpoint):
    return asyncio.run(peaks(count, checkpoint))


def memory():
    print(f'\n{"Peak memory of a new process":32}{EARLY:>10,}{ITEMS:>10,}{"CPU an item":>14}')
    flat = True
    with tempfile.TemporaryDirectory() as folder:
        for name in 'no checkpoint', 'writing a checkpoint', 'restoring from it':
            figures = []
            for count in EARLY, ITEMS:
                path = None if name == 'no checkpoint' else Path(folder, str(count))
                # A spawned process would inherit this one's peak, which could hide growth.
                with ProcessPoolExecutor(1, multiprocessing.get_context('forkserver')) as process:
                    figures.append(process.submit(measure, count, path).result())
            (small, start), (large, end) = figures
            print(f'{name:32}{small:7.0f} MB{large:7.0f} MB{(end - start) / (ITEMS - EARLY) * 1e6:11.0f} µs')
            flat &= large - small < MAX_GROWTH_MB
    return flat


if __name__ == '__main__':
    parts = {'rate': rate, 'memory': memory}
    met = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(0 if all(met) else 1)
