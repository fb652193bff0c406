"""Delegation: a tool of one agent runs another, and control comes back. Usage: `python delegation.py [MODEL]`."""

import sys

from pydantic_ai import Agent, RunContext

MODEL = sys.argv[1] if len(sys.argv) > 1 else 'local:default'

researcher = Agent(MODEL, instructions='Answer in one sentence.')
writer = Agent(MODEL, instructions='Research the topic, then write two sentences on it.')


@writer.tool
async def research(ctx: RunContext, topic: str) -> str:
    """Find facts about a topic."""
    print(f'researching {topic!r}')
    return (await researcher.run(f'State a fact about: {topic}', usage=ctx.usage)).output


if __name__ == '__main__':
    result = writer.run_sync('Research honey bees.')
    print(result.output)
    print(f'{result.usage.requests} requests by both agents')
