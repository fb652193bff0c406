import asyncio

import pytest

pytest.importorskip('temporalio')

from temporalio.client import Client, WorkflowFailureError
from temporalio.exceptions import CancelledError
from temporalio.worker import Worker

from pydantic_ai import Agent, UserError
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability
from tests.persistence.sandboxed import Deps, Report, Reporting, agent, progress


@pytest.fixture
async def client(temporal_address):
    return await Client.connect(temporal_address, plugins=[PydanticAIPlugin()])


async def reaches(steps):
    while progress != steps:
        await asyncio.sleep(0.05)


async def test_a_worker_that_shuts_down_leaves_an_approved_call_unknown(client):
    options = {'task_queue': 'shutdown', 'workflows': [Reporting], 'max_cached_workflows': 0}
    progress.clear()
    async with Worker(client, **options):
        handle = await client.start_workflow(Reporting.run, Deps(600), id='shutdown', task_queue='shutdown')
        await asyncio.wait_for(reaches(['started']), 60)
    async with Worker(client, **options):
        assert 'unknown' in (await handle.result())[1]['wait']
    assert progress == ['started', 'ended']


async def test_runs_share_an_mcp_server_and_can_be_cancelled(client):
    async with Worker(client, task_queue='sandbox', workflows=[Reporting], plugins=[AgentPlugin(agent)]):
        first, second = [
            await client.execute_workflow(Reporting.run, Deps(0), id=id, task_queue='sandbox') for id in 'ab'
        ]
        assert first == second
        assert (first[0], first[1]['wait'], first[1]['pid'].isdigit()) == (Report(title='a'), 'waited', True)

        progress.clear()
        handle = await client.start_workflow(Reporting.run, Deps(600), id='c', task_queue='sandbox')
        await asyncio.wait_for(reaches(['started']), 60)
        await handle.cancel()
        with pytest.raises(WorkflowFailureError) as caught:
            await handle.result()
        assert isinstance(caught.value.cause, CancelledError)
        await asyncio.wait_for(reaches(['started', 'ended']), 60)


@pytest.mark.parametrize(
    ('options', 'problem'),
    [
        ({'name': 'a'}, 'needs one `TemporalDurability`'),
        ({'capabilities': [TemporalDurability()]}, 'needs a `name`'),
        ({'capabilities': [TemporalDurability(name='a', toolset_activity_config={'typo': {}})]}, 'typo'),
    ],
)
async def test_a_worker_refuses_an_agent_that_is_set_up_wrongly(client, options, problem):
    with pytest.raises(UserError, match=problem):
        Worker(client, task_queue='wrong', plugins=[AgentPlugin(Agent('test', **options))])
