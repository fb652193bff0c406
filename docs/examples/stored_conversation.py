"""A refund that waits in a database for approval, and runs once however often it is approved."""

import asyncio

from pydantic_ai import Agent, DeferredToolRequests, RunContext
from pydantic_ai.history import pending_requests
from pydantic_ai.models.test import TestModel
from pydantic_ai.persistence import ApprovalAlreadyUsed, ConversationStore, StepPersistence, idempotency_key

store = ConversationStore('support.db')  # or 'postgresql://user@host/database'
agent = Agent(
    TestModel(custom_output_text='Your money is on its way.'),  # or 'openai:gpt-5.2'
    output_type=[str, DeferredToolRequests],
    capabilities=[StepPersistence(store)],
)


@agent.tool(requires_approval=True)
def refund(ctx: RunContext, order: int) -> str:
    """Refund an order."""
    print(f'refunding, with the key {idempotency_key(ctx)}')
    return 'refunded'


async def main() -> None:
    chat = (await agent.run('Please refund my order.')).conversation_id

    # Later, in any process: all that it needs is the id.
    requests = pending_requests(await store.load(chat))
    assert requests is not None
    answers = requests.build_results(approve_all=True)
    for _ in range(2):
        try:
            print((await agent.run(conversation_id=chat, deferred_tool_results=answers)).output)
        except ApprovalAlreadyUsed:
            print('already approved')


if __name__ == '__main__':
    asyncio.run(main())
