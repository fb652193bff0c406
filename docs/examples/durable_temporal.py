"""A Temporal workflow that waits for an approval. It needs OPENAI_API_KEY and `temporal server start-dev`."""

import asyncio
import os
import uuid

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability

agent = Agent(
    'openai:gpt-5.2', name='support', output_type=[str, DeferredToolRequests], capabilities=[TemporalDurability()]
)


@agent.tool_plain(requires_approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    print(f'refunding order {order}')
    return 'refunded'


@workflow.defn
class Support(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    def __init__(self) -> None:
        self.decisions: list[bool] = []

    @workflow.run
    async def run(self, prompt: str) -> str:
        result = await agent.run(prompt)
        while isinstance(result.output, DeferredToolRequests):
            await workflow.wait_condition(lambda: bool(self.decisions))  # no worker is needed meanwhile
            approved = self.decisions.pop(0)
            answers = result.output.build_results(approvals={c.tool_call_id: approved for c in result.output.approvals})
            result = await agent.run(message_history=result.all_messages(), deferred_tool_results=answers)
        return result.output

    @workflow.signal
    def decide(self, approved: bool) -> None:
        self.decisions.append(approved)


async def main() -> None:
    client = await Client.connect(os.environ.get('TEMPORAL_ADDRESS', '127.0.0.1:7233'), plugins=[PydanticAIPlugin()])
    async with Worker(client, task_queue='support', workflows=[Support]):
        handle = await client.start_workflow(
            Support.run, 'Please refund order 7.', id=str(uuid.uuid4()), task_queue='support'
        )
        await handle.signal(Support.decide, True)
        print(await handle.result())


if __name__ == '__main__':
    asyncio.run(main())
