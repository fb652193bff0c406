"""A workflow as users write it. Temporal's sandbox imports this module anew for each run."""

import asyncio
import sys
from dataclasses import dataclass
from datetime import timedelta

from mcp import StdioServerParameters
from pydantic import BaseModel
from temporalio import workflow

from pydantic_ai import Agent, RunContext
from pydantic_ai.capabilities import HandleDeferredToolCalls
from pydantic_ai.durable_exec.temporal import PydanticAIWorkflow, TemporalDurability
from pydantic_ai.mcp import MCPToolset

SERVER = """
import os
from mcp.server import MCPServer
server = MCPServer('pids', log_level='ERROR')
server.tool(name='pid')(lambda: os.getpid())
server.run()
"""


@dataclass
class Deps:
    wait: float


class Report(BaseModel):
    title: str


async def approve(ctx, requests):
    await workflow.sleep(0.01)
    return requests.build_results(approve_all=True)


agent = Agent(
    'test',
    name='sandboxed',
    deps_type=Deps,
    output_type=Report,
    instructions=lambda ctx: f'Wait {ctx.deps.wait} seconds.',
    toolsets=[MCPToolset(StdioServerParameters(command=sys.executable, args=['-c', SERVER]))],
    capabilities=[
        TemporalDurability(activity_config={'heartbeat_timeout': timedelta(seconds=4)}),
        HandleDeferredToolCalls(approve),
    ],
)
progress = []


@agent.tool(requires_approval=True)
async def wait(ctx: RunContext[Deps]) -> str:
    progress.append('started')
    try:
        await asyncio.sleep(ctx.deps.wait)
    finally:
        progress.append('ended')
    return 'waited'


@workflow.defn
class Reporting(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [agent]

    @workflow.run
    async def run(self, deps: Deps) -> tuple[Report, dict[str, str]]:
        result = await agent.run('go', deps=deps)
        return result.output, {part.tool_name: str(part.content) for part in result.all_messages()[2].parts}
