"""Tools of MCP servers and of LangChain, called through an agent. The model and the tools do no work."""

import socket
import threading
from contextlib import contextmanager


def caller(name, arguments, steps, toolset):
    """An agent whose model calls one tool `steps` times in a row and answers with the last result."""
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def respond(messages, info):
        done = len(messages) > 2 * steps
        return ModelResponse([TextPart(str(messages[-1].parts[0].content)) if done else ToolCallPart(name, arguments)])

    return Agent(FunctionModel(respond), toolsets=[toolset])


async def repeat(text: str, times: int) -> str:
    """Repeat a text."""
    return text * times


def mcp_server(tools=1):
    from mcp.server import MCPServer

    server = MCPServer('bench', log_level='ERROR')
    for number in range(tools):
        server.add_tool(repeat, f'repeat{number}')
    return server


@contextmanager
def over_http(server):
    import uvicorn

    with socket.create_server(('127.0.0.1', 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        running = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level='critical'))
        threading.Thread(target=running.run, args=([listener.dup()],), daemon=True).start()
        yield f'http://127.0.0.1:{listener.getsockname()[1]}/mcp'
        running.should_exit = True


def job_of(toolset, *, runs=1, steps=5, times=2):
    agent = caller('repeat0', {'text': 'ab', 'times': times}, steps, toolset)

    async def job():
        for _ in range(runs):
            assert (await agent.run('Go')).output == 'ab' * times

    return job


async def mcp_calls(scale):
    from pydantic_ai.mcp import MCPToolset

    async with MCPToolset(mcp_server(20)) as toolset:
        yield job_of(toolset, runs=2 * scale)


async def mcp_calls_over_http(scale):
    from pydantic_ai.mcp import MCPToolset

    with over_http(mcp_server(20)) as url:
        async with MCPToolset(url) as toolset:
            yield job_of(toolset, runs=2 * scale)


async def mcp_connections_over_http(scale):
    from pydantic_ai.mcp import MCPToolset

    with over_http(mcp_server(5)) as url:
        yield job_of(MCPToolset(url), runs=scale, steps=1)


async def mcp_many_tools(scale):
    from pydantic_ai.mcp import MCPToolset

    yield job_of(MCPToolset(mcp_server(50 * scale)))


async def mcp_large_result(scale):
    from pydantic_ai.mcp import MCPToolset

    with over_http(mcp_server()) as url:
        async with MCPToolset(url) as toolset:
            yield job_of(toolset, steps=1, times=100_000 * scale)


async def langchain_calls(scale):
    from langchain_core.tools import StructuredTool

    from pydantic_ai.ext.langchain import LangChainToolset

    tool = StructuredTool.from_function(lambda text, times: text * times, name='repeat0', description='Repeat a text.')
    yield job_of(LangChainToolset([tool]), runs=2 * scale)


async def langchain_conversion(scale):
    from langchain_core.tools import StructuredTool

    from pydantic_ai.ext.langchain import LangChainToolset

    def new_tools():
        return [StructuredTool.from_function(coroutine=repeat, name=f'repeat{n}') for n in range(10 * scale)]

    async def job(*tools):
        assert len(LangChainToolset(list(tools)).tools) == len(tools)

    yield new_tools, job


WORKLOADS = {
    make.__name__: make
    for make in (
        mcp_calls,
        mcp_calls_over_http,
        mcp_connections_over_http,
        mcp_many_tools,
        mcp_large_result,
        langchain_calls,
        langchain_conversion,
    )
}
