"""A coding agent that works through the issues of an MCP server. It asks before it changes anything there.

Usage: `python coding_agent.py REPOSITORY ISSUES MODEL`, where ISSUES is a folder of files such as `7.md`.
It needs bubblewrap, and a larger model than the embedded default.
"""

import asyncio
import sys
from pathlib import Path
from typing import Any

from pydantic_ai import DeferredToolRequests, RunContext, ToolDefinition, UsageLimits
from pydantic_ai.mcp import MCPToolset, StdioServerParameters
from pydantic_deep import DeepAgentDeps, LocalWorkspace, create_deep_agent


def may_write(ctx: RunContext[Any], tool: ToolDefinition, args: dict[str, Any]) -> bool:
    annotations: dict[str, Any] = (tool.metadata or {}).get('annotations') or {}
    return not annotations.get('readOnlyHint')


async def main(repository: str, issues: str, model: str) -> None:
    script = Path(__file__).with_name('issue_tracker.py')
    tracker = MCPToolset[DeepAgentDeps](StdioServerParameters(command=sys.executable, args=[str(script), issues]))
    agent = create_deep_agent(
        model,
        instructions='Close an issue only when the tests pass.',
        workspace=LocalWorkspace(repository),
        toolsets=[tracker.approval_required(may_write)],
    )
    deps, limits = DeepAgentDeps(), UsageLimits(request_limit=200)

    async with agent:  # one server process, however often the run pauses
        result = await agent.run('Fix the open issues.', deps=deps, usage_limits=limits)
        while isinstance(requests := result.output, DeferredToolRequests):
            answers = {
                call.tool_call_id: input(f'Allow {call.tool_name} {call.args_as_dict()!r}? [y/N] ').lower() == 'y'
                for call in requests.approvals
            }
            result = await agent.run(
                message_history=result.all_messages(),
                deferred_tool_results=requests.build_results(approvals=answers),
                deps=deps,
                usage=result.usage,
                usage_limits=limits,
            )
    print(result.output)


if __name__ == '__main__':
    sys.exit(asyncio.run(main(*sys.argv[1:])) if len(sys.argv) == 4 else __doc__)
