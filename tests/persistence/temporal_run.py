"""Usage: ADDRESS QUEUE. A worker that runs until it is killed."""

import asyncio
import sys
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.worker import Worker

from pydantic_ai import DeferredToolRequests, DeferredToolResults
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability

with workflow.unsafe.imports_passed_through():
    from tests.persistence.crashing import make_agent

QUICK = {'heartbeat_timeout': timedelta(seconds=2), 'retry_policy': RetryPolicy(timedelta(milliseconds=10))}
agent = make_agent(TemporalDurability(activity_config=QUICK))


@workflow.defn
class Chat(PydanticAIWorkflow):
    __pydantic_ai_agents__ = [agent]
    answers = None
    paused = False

    @workflow.run
    async def run(self, prompt: str) -> str:
        result = await agent.run(prompt)
        if isinstance(result.output, DeferredToolRequests):
            self.paused = True
            await workflow.wait_condition(lambda: self.answers is not None)
            result = await agent.run(message_history=result.all_messages(), deferred_tool_results=self.answers)
        return result.output

    @workflow.signal
    def answer(self, answers: DeferredToolResults) -> None:
        self.answers = answers

    @workflow.query
    def is_paused(self) -> bool:
        return self.paused


async def main(address, queue):
    client = await Client.connect(address, plugins=[PydanticAIPlugin()])
    print('ready', flush=True)
    sys.stdin.readline()
    # With no cache, each step replays the history, and no task waits for a dead worker's own queue.
    await Worker(client, task_queue=queue, workflows=[Chat], max_cached_workflows=0).run()


if __name__ == '__main__':
    asyncio.run(main(*sys.argv[1:]))
