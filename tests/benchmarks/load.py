"""Shows 5,000 streaming runs at once in one process, and memory over 100,000 runs: python -m tests.benchmarks.load"""

import asyncio
import json
import multiprocessing
import resource
import time

from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

AT_ONCE, WORDS, RUNS = 5000, 20, 100_000


def event(**choice):
    return f'data: {json.dumps({"id": "1", "choices": [choice]})}\n\n'.encode()


def serve(ports):
    """Streams `WORDS` words. The model 'together' gets its last word only when `AT_ONCE` streams are open."""
    from aiohttp import web

    async def main():
        waiting, everybody = 0, asyncio.Event()

        async def answer(request):
            nonlocal waiting
            together = (await request.json())['model'] == 'together'
            response = web.StreamResponse(headers={'content-type': 'text/event-stream'})
            await response.prepare(request)
            await response.write(event(delta={'content': 'word '}) * (WORDS - 1))
            if together:
                if (waiting := waiting + 1) == AT_ONCE:
                    everybody.set()
                await everybody.wait()
            await response.write_eof(event(delta={'content': 'word '}, finish_reason='stop'))
            return response

        runner = web.ServerRunner(web.Server(answer))
        await runner.setup()
        await web.TCPSite(runner, '127.0.0.1', 0, backlog=AT_ONCE).start()
        ports.put(runner.addresses[0][1])
        await asyncio.sleep(1800)

    asyncio.run(main())


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


async def main(port):
    provider = OpenAIProvider(base_url=f'http://127.0.0.1:{port}')

    async def read(agent):
        async with agent.run_stream('go') as run:
            assert len([piece async for piece in run.stream_text(delta=True, debounce_by=None)]) == WORDS

    agent = Agent(OpenAIChatModel('alone', provider=provider))
    for done in range(50, RUNS + 1, 50):
        await asyncio.gather(*(read(agent) for _ in range(50)))
        if done in (1000, 10_000, RUNS):
            print(f'{done:,} runs, 50 at a time: peak {peak_megabytes():.0f} MB', flush=True)

    agent, start = Agent(OpenAIChatModel('together', provider=provider)), time.process_time()
    await asyncio.gather(*(read(agent) for _ in range(AT_ONCE)))
    print(f'{AT_ONCE:,} streams at once: {time.process_time() - start:.1f} s of CPU, peak {peak_megabytes():.0f} MB')


if __name__ == '__main__':
    resource.setrlimit(resource.RLIMIT_NOFILE, (AT_ONCE + 1000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    ports = multiprocessing.Queue()
    multiprocessing.Process(target=serve, args=(ports,), daemon=True).start()
    asyncio.run(main(ports.get()))
