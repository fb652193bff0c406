"""The adapters with stored conversations and with Code Mode."""

import pytest

from pydantic_ai import Agent, RunContext, Tool
from pydantic_ai.persistence import StepPersistence
from pydantic_ai.ui import Approvals
from pydantic_ai.ui.a2a import a2a_app
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from pydantic_ai.ui.vercel_ai.request_types import RequestData
from tests.support import call, parts, scripted
from tests.ui.support import bank, body, error, message, post, serve, text, tool_parts
from tests.ui.test_a2a import connect, send


@pytest.mark.parametrize('prompt', ['pay 5', 'delegate 5'])
async def test_workers_share_approvals_and_the_conversation(store, prompt):
    agent = bank(capabilities=[StepPersistence(store)])

    def worker():
        return Approvals('sixteen bytes or more', store)

    reply = message('assistant', *tool_parts(await post(agent, prompt, approvals=worker())))
    assert text(await post(agent, prompt, reply, approvals=worker())).endswith('paid 5')
    assert 'already used' in error(await post(agent, prompt, reply, approvals=worker()))
    await post(agent, 'thanks', approvals=worker())
    stored = await store.load('chat-1')
    assert (agent.paid, [part.content for part in parts(stored, 'user-prompt')]) == ([5], [prompt, 'thanks'])


async def test_an_a2a_context_outlives_its_server(store):
    for prompt in 'one', 'two':
        agent = bank(capabilities=[StepPersistence(store)])
        with serve(a2a_app(agent)) as url:
            async with connect(url) as client:
                await send(client, prompt, context_id='kept')
    assert [part.content for part in parts(agent.model.seen[-1], 'user-prompt')] == ['one', 'two']


async def test_an_approval_inside_code():
    pytest.importorskip('pydantic_monty')
    from pydantic_ai.code_mode import CodeMode

    paid = []

    async def pay(amount: int) -> None:
        paid.append(amount)

    model = scripted(call('run_code', code='await pay(amount=5)'), 'Done.')
    agent = Agent(model, tools=[Tool(pay, requires_approval=True)], capabilities=[CodeMode()])
    reply = message('assistant', *tool_parts(await post(agent, 'go')))
    assert (text(await post(agent, 'go', reply)), paid) == ('Done.', [5])


async def test_the_history_is_not_that_of_a_delegate_with_the_runs_capabilities():
    agent = bank()

    @agent.tool
    async def consult(ctx: RunContext):
        return (await bank().run('inner', capabilities=ctx.run_capabilities)).output

    adapter = VercelAIAdapter(agent, RequestData(**body('consult')))
    [chunk async for chunk in adapter.run_stream()]
    assert [part.content for part in parts(adapter.run_messages(), 'user-prompt')] == ['consult']
