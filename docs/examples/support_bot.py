"""A support bot behind FastAPI. A refund waits in the database until staff approve it, across restarts.

Run `uvicorn support_bot:app` in this folder, and try it at /docs with the tokens in `LOGINS`.
It uses the embedded model, unless PAI_MODEL names another.
"""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from pydantic_ai import Agent, DeferredToolRequests, RunContext, ToolFailed
from pydantic_ai.history import pending_requests
from pydantic_ai.persistence import ApprovalAlreadyUsed, ConversationNotFound, ConversationStore, StepPersistence

LOGINS = {'ada-token': 'ada', 'bob-token': 'bob', 'staff-token': 'staff'}  # stands in for your authentication


def sql(statement: str, *values: object) -> list[Any]:
    with closing(sqlite3.connect('shop.db')) as shop, shop:
        return shop.execute(statement, values).fetchall()


sql('CREATE TABLE IF NOT EXISTS orders (id INTEGER PRIMARY KEY, customer, item, status)')
sql("INSERT OR IGNORE INTO orders VALUES (1042, 'ada', 'desk lamp', 'delivered')")


@dataclass
class Customer:
    name: str


store = ConversationStore('support.db')
agent = Agent[Customer, str | DeferredToolRequests](
    os.environ.get('PAI_MODEL', 'local:default'),
    deps_type=Customer,
    output_type=[str, DeferredToolRequests],
    instructions='You help customers with their orders.',
    capabilities=[StepPersistence(store)],
)


@agent.tool
def track_parcel(ctx: RunContext[Customer], order_id: int) -> str:
    """Find out where a parcel is."""
    for item, status in sql('SELECT item, status FROM orders WHERE id = ? AND customer = ?', order_id, ctx.deps.name):
        return f'The {item} was {status}.'
    raise ToolFailed(f'This customer has no order {order_id}.')


@agent.tool(requires_approval=True)
def refund_order(ctx: RunContext[Customer], order_id: int) -> str:
    """Refund an order."""
    sql("UPDATE orders SET status = 'refunded' WHERE id = ? AND customer = ?", order_id, ctx.deps.name)
    return track_parcel(ctx, order_id)


app = FastAPI(title='Support')


def user(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    if credentials.credentials not in LOGINS:
        raise HTTPException(401, 'Unknown token.')
    return LOGINS[credentials.credentials]


def staff(name: Annotated[str, Depends(user)]) -> None:
    if name != 'staff':
        raise HTTPException(403, 'Only staff decide on refunds.')


def reply(output: str | DeferredToolRequests) -> dict[str, str]:
    return {'reply': output if isinstance(output, str) else 'A colleague will check that. Please wait.'}


async def waiting(customer: str) -> DeferredToolRequests:
    try:
        return pending_requests(await store.load(customer)) or DeferredToolRequests()
    except ConversationNotFound:
        return DeferredToolRequests()


@app.post('/chat')
async def chat(message: Annotated[str, Body(embed=True)], name: Annotated[str, Depends(user)]) -> dict[str, str]:
    """Each customer has one conversation. A new message withdraws a refund that is still waiting."""
    return reply((await agent.run(message, deps=Customer(name), conversation_id=name)).output)


@app.get('/approvals', dependencies=[Depends(staff)])
async def approvals() -> list[dict[str, Any]]:
    return [
        {'customer': chat.id, 'call_id': call.tool_call_id, 'tool': call.tool_name, 'args': call.args_as_dict()}
        for chat in await store.list_conversations(state='paused')
        for call in (await waiting(chat.id)).approvals
    ]


@app.post('/approvals', dependencies=[Depends(staff)])
async def decide(
    customer: Annotated[str, Body()], call_id: Annotated[str, Body()], approved: Annotated[bool, Body()]
) -> dict[str, str]:
    requests = await waiting(customer)
    if call_id not in [call.tool_call_id for call in requests.approvals]:
        raise HTTPException(409, 'That call is not waiting.')
    answers = requests.build_results(approvals={call_id: approved})
    try:
        result = await agent.run(deps=Customer(customer), conversation_id=customer, deferred_tool_results=answers)
    except ApprovalAlreadyUsed:
        raise HTTPException(409, 'A colleague was quicker.') from None
    return reply(result.output)
