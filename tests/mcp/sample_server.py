"""A Python MCP server for the tests. Run as a script, it serves over stdio, or over HTTP on the port given."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel


class Point(BaseModel):
    x: int


def build():
    server = MCPServer('sample', instructions='Count in tens.', log_level=None)

    @server.tool()
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    async def point() -> Point:
        return Point(x=1)

    @server.tool()
    async def picture():
        return ['A picture:', Image(data=b'png', format='png')]

    @server.tool(structured_output=False)
    async def text(size: int):
        return 'é' * size

    @server.tool()
    async def refuse() -> str:
        raise ToolError('Not today.')

    @server.tool()
    async def pid(wait: float = 0) -> int:
        await asyncio.sleep(wait)
        return os.getpid()

    @server.tool()
    async def crash(log: str) -> str:
        with Path(log).open('a') as file:
            file.write('called\n')
        print('private detail', file=sys.stderr, flush=True)
        os._exit(3)

    @server.tool()
    async def spawn() -> int:
        return subprocess.Popen(['sleep', '600'], stdin=subprocess.DEVNULL).pid

    @server.tool()
    async def header(name: str, context: Context) -> str:
        return context.request_context.request.headers.get(name, '')

    @server.tool()
    async def meta(context: Context) -> str:
        return context.request_context.meta['user']

    @server.tool()
    async def work(context: Context) -> str:
        await context.report_progress(1, 2, 'half')
        return 'done'

    @server.tool()
    async def grow(context: Context) -> str:
        server.add_tool(lambda: 'new', 'grown')
        await context.notify_tools_changed()
        return 'grew'

    @server.resource('note://text')
    def note() -> str:
        return 'A note.'

    @server.resource('blob://{name}', mime_type='image/png')
    def blob(name: str) -> bytes:
        return name.encode()

    @server.prompt()
    def review(code: str) -> str:
        return f'Review {code}'

    return server


if __name__ == '__main__':
    if sys.argv[1:]:
        build().run(sys.argv[1], host='127.0.0.1', port=int(sys.argv[2]))
    else:
        build().run()
