"""A DBOS workflow that waits up to a week for an approval. It needs OPENAI_API_KEY, and no server."""

import asyncio

from dbos import DBOS

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.durable_exec.dbos import DBOSDurability

agent = Agent(
    'openai:gpt-5.2', name='support', output_type=[str, DeferredToolRequests], capabilities=[DBOSDurability()]
)


@agent.tool_plain(requires_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    print(f'refunding order {order}')
    return 'refunded'


@DBOS.workflow()
async def support(prompt: str) -> str:
    result = await agent.run(prompt)
    while isinstance(result.output, DeferredToolRequests):
        # The process may stop here. The next `DBOS.launch()` goes on waiting.
        approved = await DBOS.recv_async('approval', timeout_seconds=7 * 24 * 3600) is True
        answers = result.output.build_results(approvals={c.tool_call_id: approved for c in result.output.approvals})
        result = await agent.run(message_history=result.all_messages(), deferred_tool_results=answers)
    return result.output


async def main() -> None:
    DBOS(config={'name': 'support', 'system_database_url': 'sqlite:///dbos.db', 'application_version': '1'})
    DBOS.launch()
    handle = await DBOS.start_workflow_async(support, 'Please refund order 7.')
    await DBOS.send_async(handle.workflow_id, True, 'approval')
    print(await handle.get_result())
    DBOS.destroy()


if __name__ == '__main__':
    asyncio.run(main())
