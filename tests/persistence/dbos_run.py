"""Usage: URL PROMPT. Starts the workflow, or waits for its recovery. `approve` also sends an approval."""

import asyncio
import sys

from dbos import DBOS, SetWorkflowID

from pydantic_ai import DeferredToolRequests, DeferredToolResults
from pydantic_ai.durable_exec.dbos import DBOSDurability
from tests.persistence.crashing import make_agent, step

url, prompt = sys.argv[1:]
agent = make_agent(DBOSDurability())


@DBOS.workflow()
async def chat(prompt):
    result = await agent.run(prompt)
    if isinstance(result.output, DeferredToolRequests):
        step('waiting')
        answers = await DBOS.recv_async('answers', timeout_seconds=7 * 86400)
        result = await agent.run(message_history=result.all_messages(), deferred_tool_results=answers)
    return result.output


async def main():
    DBOS(config={'name': 'crashing', 'system_database_url': url, 'application_version': '1', 'log_level': 'ERROR'})
    DBOS.launch()
    if prompt == 'approve':
        await DBOS.send_async('run', DeferredToolResults(approvals={'r': True}), 'answers')
    elif prompt:
        with SetWorkflowID('run'):
            await DBOS.start_workflow_async(chat, prompt)
    print(await (await DBOS.retrieve_workflow_async('run')).get_result(polling_interval_sec=0.05))
    DBOS.destroy()


asyncio.run(main())
