"""Agents for `pai -a tests.cli.agents:NAME`. Their model is the test's scripted server."""

import os
import time
from pathlib import Path

from pydantic import BaseModel

from pydantic_ai import Agent, CallDeferred, RunContext
from pydantic_ai.capabilities import SubAgents


def weather(city: str) -> str:
    print('a tool printed this')
    return f'Sunny in {city}'


def delete(path: str) -> str:
    with Path(os.environ['DELETED']).open('a') as log:
        log.write(path + '\n')
    return f'Deleted {path}'


def broken() -> str:
    raise ValueError('secret \x1b]0;title\x07')


def slow() -> str:
    while not Path(os.environ['DELETED']).read_text():
        time.sleep(0.05)
    return 'late'


def outside() -> str:
    raise CallDeferred


def owner(ctx: RunContext) -> str:
    return ctx.deps


class City(BaseModel):
    name: str
    population: float


agent = Agent(name='helper', tools=[weather, broken, slow, outside, owner])
agent.tool_plain(requires_approval=True)(delete)
boss = Agent(name='boss', capabilities=[SubAgents([agent])])
typed = Agent(output_type=City)
shouting = Agent()
deps = 'Ada'


@shouting.output_validator
def shout(output: str) -> str:
    return output.upper()
