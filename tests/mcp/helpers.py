"""Real servers on loopback, and ways to watch them."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn

from pydantic_ai import Agent
from tests.support import call, scripted

HERE = Path(__file__).parent
SAMPLE = HERE / 'sample_server.py'
TRANSPORTS = {'http': ('streamable-http', 'streamableHttp', '/mcp'), 'sse': ('sse', 'sse', '/sse')}


def official(name):
    script = HERE.parents[1] / f'.tools/mcp/node_modules/@modelcontextprotocol/server-{name}/dist/index.js'
    if not (script.exists() and shutil.which('node')):
        pytest.skip('The official MCP servers are not installed: run .ci/setup/mcp.sh')
    return str(script)


class Process:
    """A server over HTTP that can be killed and started again on its port."""

    def __init__(self, kind, transport):
        with socket.create_server(('127.0.0.1', 0)) as probe:
            self.port = probe.getsockname()[1]
        python_name, node_name, path = TRANSPORTS[transport]
        self.url = f'http://127.0.0.1:{self.port}{path}'
        if kind == 'sample':
            self.command = [sys.executable, str(SAMPLE), python_name, str(self.port)]
        else:
            self.command = ['node', '-r', str(HERE / 'loopback.cjs'), official(kind), node_name]

    def __enter__(self):
        environment = {'PATH': os.environ['PATH'], 'PORT': str(self.port)}
        self.process = subprocess.Popen(self.command, env=environment, stdout=subprocess.DEVNULL)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(('127.0.0.1', self.port)) == 0:
                    return self
            time.sleep(0.02)
        raise RuntimeError(f'{self.command} exited')

    def __exit__(self, *args):
        self.process.kill()
        self.process.wait()

    async def restart(self):
        self.__exit__()
        await asyncio.to_thread(self.__enter__)


@contextmanager
def serving(app, **options):
    """An ASGI app in a thread. Gives its host and port."""
    with socket.create_server(('127.0.0.1', 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level='critical', timeout_graceful_shutdown=1, **options))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f'127.0.0.1:{listener.getsockname()[1]}'
        finally:
            server.should_exit = True
            thread.join(30)


async def answer(toolset, name, /, deps=None, **arguments):
    """The part that answers an agent's one call."""
    result = await Agent(scripted(call(name, **arguments), 'Done.'), toolsets=[toolset]).run('Go', deps=deps)
    return result.all_messages()[2].parts[0]


async def offered(*toolsets, **options):
    """The definitions that a model is shown, by name."""
    model = scripted('Done.')
    await Agent(model, toolsets=toolsets, **options).run('Go')
    return {tool.name: tool for tool in model.seen[0][1].function_tools}


async def until(condition):
    for _ in range(3000):
        if condition():
            return
        await asyncio.sleep(0.01)
    raise AssertionError('The condition never held')


def alive(pid):
    """An orphan stays a zombie in a container that has no init. One with threads left still holds its pipes."""
    state = subprocess.run(['ps', '-o', 'stat=', '-p', str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and (not state.startswith('Z') or 'l' in state)
