"""Deep agents: making one, a turn, delegation, and the file tools on a real folder.

`python -m tests.benchmarks.bench_deep` compares `grep` with ripgrep on 10,000 files.
"""

import asyncio
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from tests.benchmarks import OURS

REPLACED = 'Replaced 1' if OURS else 'replaced 1'


def deep_job(calls, expected, **options):
    """A run whose model makes the calls one after another. Each result must hold `expected`."""
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_deep import DeepAgentDeps, create_deep_agent

    async def respond(messages, info):
        turn = len(messages) // 2
        if messages[0].parts[0].content == 'Go' and turn < len(calls):
            return ModelResponse([ToolCallPart(*calls[turn])])
        return ModelResponse([TextPart('Done.')])

    options |= {'interrupt_on': {'execute': False}} if OURS else {'edit_format': 'str_replace'}
    agent = create_deep_agent(FunctionModel(respond), web_search=False, web_fetch=False, **options)

    async def job():
        result = await agent.run('Go', deps=DeepAgentDeps())
        results = [part for m in result.all_messages() for part in m.parts if part.part_kind == 'tool-return']
        assert result.output == 'Done.' and [expected in part.content for part in results] == [True] * len(calls)

    return job


def repository(folder, files):
    Path(folder, '.gitignore').write_text(''.join(f'*.x{n}\nout{n}/\n' for n in range(50)))
    source = ''.join(f'def function_{n}(value):\n    return value + {n}\n\n' for n in range(80))
    for number in range(files):
        path = Path(folder, f'p{number % 20}', f'q{number % 500}', f'm{number}.py')
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source + ('' if number % 500 else 'needle = 1\n'))


def on_disk(fill, call, expected):
    async def make(scale):
        from pydantic_deep import LocalWorkspace

        # The CPU time of what runs in our sandbox would not be counted as a child's.
        options = {'sandbox': False} if OURS else {}
        with tempfile.TemporaryDirectory() as folder:
            fill(folder, scale)
            yield deep_job(call(scale), expected, workspace=LocalWorkspace(folder, **options))

    return make


def small_repository(folder, scale):
    repository(folder, 1000 * scale)


def big_file(folder, scale):
    Path(folder, 'big.txt').write_bytes(b'a line of a large file\r\n' * 50_000 * scale + b'old\r\n')


def edit(old, new):
    return 'edit_file', {'path': 'big.txt', 'old_string': old, 'new_string': new}


async def create_and_greet(scale):
    async def job():
        for _ in range(scale):
            await deep_job([], '')()

    yield job


async def write_in_memory(scale):
    yield deep_job([('write_file', {'path': f'/{n}.txt', 'content': 'text'}) for n in range(4 * scale)], '.txt')


async def delegate(scale):
    yield deep_job([('task', {'description': 'Look', 'subagent_type': 'general-purpose'})] * 2 * scale, 'Done.')


WORKLOADS = {
    'deep_create_and_greet': create_and_greet,
    'deep_write_in_memory': write_in_memory,
    'deep_delegate': delegate,
    'deep_grep': on_disk(small_repository, lambda _: [('grep', {'pattern': 'needle'})], 'm500.py'),
    'deep_glob': on_disk(small_repository, lambda _: [('glob', {'pattern': '**/m500.py'})], 'm500.py'),
    'deep_read_end': on_disk(big_file, lambda n: [('read_file', {'path': 'big.txt', 'offset': 50_000 * n})], 'old'),
    'deep_edit': on_disk(big_file, lambda _: [edit('old', 'new'), edit('new', 'old')], REPLACED),
    'deep_execute': on_disk(lambda *_: None, lambda n: [('execute', {'command': 'echo hi'})] * n, 'hi'),
}


async def compare_with_ripgrep():
    from pydantic_deep import DirectoryWorkspace, LocalWorkspace

    with tempfile.TemporaryDirectory() as folder:
        repository(folder, 10_000)

        async def ripgrep():
            subprocess.run(['rg', '-n', '--no-require-git', 'needle', '.'], cwd=folder, capture_output=True, check=True)

        jobs = {'ripgrep': ripgrep}
        for kind in DirectoryWorkspace, LocalWorkspace:
            jobs[kind.__name__] = deep_job([('grep', {'pattern': 'needle'})], 'm500.py', workspace=kind(folder))
        times = {name: [] for name in jobs}
        for _ in range(31):
            for name, job in jobs.items():
                start = time.perf_counter()
                await job()
                times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(taken) for name, taken in times.items()}
    for name, median in medians.items():
        print(f'{name}: {median * 1000:.0f} ms, {median / medians["ripgrep"]:.2f}x')


if __name__ == '__main__':
    asyncio.run(compare_with_ripgrep())
