"""Adds up 20 orders with and without Code Mode, and prints the requests and bytes that each way sends.

The model is scripted behind an in-process HTTP transport, so the bytes are those of real Chat Completions requests.
"""

import json
from typing import Any

import httpx
from pydantic import BaseModel

from pydantic_ai import Agent
from pydantic_ai.code_mode import CodeMode
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

CODE = """\
import asyncio
orders = await asyncio.gather(*[get_order(order_id=n) for n in range(1, 21)])
sum(line['cents'] * line['quantity'] for order in orders for line in order['lines'])"""


class Line(BaseModel):
    product: str
    quantity: int
    cents: int


class Order(BaseModel):
    id: int
    status: str
    lines: list[Line]


def get_order(order_id: int) -> Order:
    """Look up an order."""
    lines = [Line(product=f'Replacement part {n}', quantity=order_id, cents=250) for n in range(5)]
    return Order(id=order_id, status='shipped', lines=lines)


def measure(label: str, turns: list[list[tuple[str, dict[str, Any]]]], code_mode: bool = False) -> str:
    """Has the model make the calls of each turn. Gives the last tool result."""
    bodies: list[bytes] = []

    def answer(request: httpx.Request) -> httpx.Response:
        turn = len(bodies)
        bodies.append(request.content)
        calls = [
            {'id': f'call_{turn}_{n}', 'function': {'name': name, 'arguments': json.dumps(args)}}
            for n, (name, args) in enumerate(turns[turn] if turn < len(turns) else [])
        ]
        message = {'content': None if calls else 'They come to $2,625.', 'tool_calls': calls}
        return httpx.Response(200, json={'choices': [{'message': message, 'finish_reason': 'stop'}]})

    provider = OpenAIProvider(api_key='unused', http_client=httpx.AsyncClient(transport=httpx.MockTransport(answer)))
    model = OpenAIChatModel('gpt-4o', provider=provider)
    agent = Agent(model, tools=[get_order], capabilities=[CodeMode()] if code_mode else [])
    agent.run_sync('What do orders 1 to 20 come to?')
    print(f'| {label} | {len(bodies)} | {sum(map(len, bodies)):,} |')
    return json.loads(bodies[-1])['messages'][-1]['content']


if __name__ == '__main__':
    lookups = [('get_order', {'order_id': n}) for n in range(1, 21)]
    measure('One call in each response', [[lookup] for lookup in lookups])
    measure('All 20 calls in one response', [lookups])
    assert measure('Code Mode', [[('run_code', {'code': CODE})]], code_mode=True) == '262500'
