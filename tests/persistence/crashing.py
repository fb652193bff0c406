"""An agent that notes every step in a file, and whose process is killed in the step that a test picks."""

import asyncio
import os
import signal
import subprocess
import sys
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.persistence import idempotency_key

STEPS = [*(f'{kind}{number}' for number in range(5) for kind in ('model', 'tool')), 'model5']
ANSWER = '0 10 20 30 40'


def step(name, key=''):
    """The first attempt at each step in KILL_AT is fatal."""
    folder = Path(os.environ['FOLDER'])
    with open(folder / 'log', 'a') as log:
        log.write(f'{name} {key}\n')
    if name in os.environ.get('KILL_AT', '').split() and steps_taken(folder).count(name) == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def attempts(folder):
    return (folder / 'log').read_text().splitlines()


def steps_taken(folder):
    return [line.split()[0] for line in attempts(folder)]


async def respond(messages, info):
    results = [str(p.content) for message in messages for p in message.parts if p.part_kind == 'tool-return']
    prompt = messages[0].parts[0].content
    step(f'model{len(results)}')
    if prompt == 'five' and len(results) < 5:
        return ModelResponse([ToolCallPart('work', {'number': len(results)})])
    if prompt == 'parallel' and not results:
        return ModelResponse([ToolCallPart('work', {'number': n, 'delay': n // 4 * 2}) for n in range(5)])
    if prompt == 'refund' and not results:
        return ModelResponse([ToolCallPart('refund', {}, 'r')])
    return ModelResponse([TextPart(' '.join(results))])


async def work(ctx: RunContext, number: int, delay: float = 0) -> int:
    await asyncio.sleep(delay)
    step(f'tool{number}', idempotency_key(ctx))
    return number * 10


def refund() -> str:
    step('refund')
    return 'refunded'


def make_agent(*capabilities):
    outputs = [str, DeferredToolRequests]
    agent = Agent(FunctionModel(respond), name='crashing', output_type=outputs, tools=[work], capabilities=capabilities)
    agent.tool_plain(refund, requires_approval=True)
    return agent


def start(module, folder, *args, kill_at=()):
    """Start one of the programs in this folder."""
    environment = {**os.environ, 'FOLDER': str(folder), 'KILL_AT': ' '.join(kill_at)}
    command, root = [sys.executable, '-m', f'tests.persistence.{module}', *args], Path(__file__).parents[2]
    return subprocess.Popen(
        command, env=environment, cwd=root, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )


def finish(process):
    """What the program printed, or `'killed'`."""
    try:
        output, _ = process.communicate(timeout=120)
    finally:
        process.kill()
    assert process.returncode in (0, -signal.SIGKILL)
    return 'killed' if process.returncode else output.strip()


def assert_only_killed_steps_were_repeated(folder):
    assert steps_taken(folder) == [name for name in STEPS for _ in range(2)]
    assert attempts(folder)[::2] == attempts(folder)[1::2]  # with the same idempotency key
    assert len({line.split()[1] for line in attempts(folder) if line.startswith('tool')}) == 5
