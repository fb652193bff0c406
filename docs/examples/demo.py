"""A real model calls a real tool and returns a validated object. It runs in this process and needs no key.

The first run downloads the model. To use another, name it: `python demo.py openai:gpt-5.2`.
"""

import asyncio
import sys

from pydantic import BaseModel, Field

from pydantic_ai import Agent, ModelRetry, RetryPromptPart, RunContext, ToolReturnPart


class Stock(BaseModel):
    product: str
    units_in_stock: int = Field(ge=0)


agent = Agent(sys.argv[1] if len(sys.argv) > 1 else 'local:default', deps_type=dict[str, int], output_type=Stock)


@agent.tool
def count_stock(ctx: RunContext[dict[str, int]], product: str) -> str:
    """Count the units of a product in the warehouse."""
    units = ctx.deps.get(product.lower().removesuffix('s'))
    if units is None:
        raise ModelRetry(f'The products are: {", ".join(ctx.deps)}')
    return f'{units} units of {product} are in stock'


async def main() -> None:
    question = 'How many lamps are in the warehouse?'
    print(f'user      {question}')
    async with agent.iter(question, deps={'lamp': 37, 'desk': 4}) as run:
        async for node in run:
            if Agent.is_call_tools_node(node):
                for call in node.model_response.tool_calls:
                    print(f'model     {call.tool_name}({call.args_as_dict()})')
            elif Agent.is_model_request_node(node):
                for part in node.request.parts:
                    if isinstance(part, (ToolReturnPart, RetryPromptPart)):
                        print(f'tool      {part.content!r}')
    assert run.result is not None
    usage = run.result.usage
    print(f'output    {run.result.output!r}')
    print(f'usage     {usage.requests} requests, {usage.input_tokens} tokens in, {usage.output_tokens} out')


if __name__ == '__main__':
    asyncio.run(main())
