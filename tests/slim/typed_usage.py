"""What a user's type checker must infer and refuse. An ignore comment that is not needed fails the check."""

from dataclasses import dataclass

from pydantic import BaseModel
from typing_extensions import assert_type

from pydantic_ai import (
    Agent,
    AgentRunResult,
    DeferredToolRequests,
    FunctionToolset,
    NativeOutput,
    RunContext,
    TextOutput,
    Tool,
    ToolOutput,
)
from pydantic_ai.batch import RateLimit


@dataclass
class Deps:
    user: str


class City(BaseModel):
    name: str


def words(text: str) -> list[str]:
    return text.split()


async def lookup(name: str) -> City:
    return City(name=name)


assert_type(Agent('test'), Agent[object, str])
assert_type(Agent('test', output_type=list[int]).run_sync('').output, list[int])
assert_type(Agent('test', output_type=ToolOutput(City)).run_sync('').output, City)
assert_type(Agent('test', output_type=NativeOutput(City)).run_sync('').output, City)
assert_type(Agent('test', output_type=TextOutput(words)).run_sync('').output, list[str])
either = Agent[object, str | DeferredToolRequests]('test', output_type=[str, DeferredToolRequests])

agent = Agent('test', deps_type=Deps, output_type=City)
assert_type(agent, Agent[Deps, City])


@agent.tool
def greet(ctx: RunContext[Deps], times: int) -> str:
    return ctx.deps.user * times


@agent.tool_plain(retries=2)
def add(a: int, b: int) -> int:
    return a + b


@agent.instructions
def who(ctx: RunContext[Deps]) -> str:
    return ctx.deps.user


@agent.output_validator
def check(city: City) -> City:
    return city


assert_type(add(1, 2), int)
Agent('test', deps_type=Deps, tools=[greet, add, Tool(greet)], toolsets=[FunctionToolset[Deps]([greet])])


plain = FunctionToolset([add])
assert_type(
    Agent('test', deps_type=Deps, toolsets=[plain], capabilities=[RateLimit(requests_per_minute=1)]), Agent[Deps, str]
)


def wrong_deps(ctx: RunContext[int]) -> str:
    return ''


def wrong_output(value: int) -> int:
    return value


agent.tool(wrong_deps)  # type: ignore
agent.instructions(wrong_deps)  # type: ignore
agent.output_validator(wrong_output)  # type: ignore
agent.run_sync('', deps=3)  # type: ignore
agent.run_sync('', depz=3)  # type: ignore


async def main() -> None:
    deps = Deps('a')
    assert_type(await agent.run('', deps=deps), AgentRunResult[City])
    assert_type((await agent.run('', deps=deps, output_type=int)).output, int)
    async with agent.run_stream('', deps=deps) as stream:
        async for partial in stream.stream_output():
            assert_type(partial, City)
        assert_type(await stream.get_output(), City)
    async with agent.iter('', deps=deps) as run:
        async for node in run:
            if Agent.is_end_node(node):
                assert_type(node.data.output, City)
            elif Agent.is_model_request_node(node):
                async with node.stream(run.ctx) as events:
                    async for event in events:
                        print(event.event_kind)
