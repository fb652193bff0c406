"""Runs a function as a workflow of either engine, in this process."""

import base64
import contextlib
import itertools
import sqlite3
import uuid
from datetime import timedelta

from dbos import DBOS, SetWorkflowID
from temporalio import workflow
from temporalio.client import WorkflowFailureError
from temporalio.common import RetryPolicy
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner, Worker

from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.durable_exec.temporal import AgentPlugin, PydanticAIPlugin, TemporalDurability

bodies, endings = {}, {}


async def _run_body(id):
    try:
        endings[id] = await bodies[id]()
    except Exception as error:
        endings[id] = error
        raise


@DBOS.workflow()
async def dbos_workflow(id):
    await _run_body(id)


@workflow.defn
class TemporalWorkflow:
    @workflow.run
    async def run(self, id: str) -> None:
        await _run_body(id)


class Engine:
    async def run(self, agent, body=None, **options):
        """What the body, by default one run of the agent, returns or raises in a workflow."""
        self.id = uuid.uuid4().hex
        bodies[self.id] = body or (lambda: agent.run('go', **options))
        await self._execute(agent)
        return self._ending()

    async def replay(self):
        """The same, from the record of the last workflow."""
        del endings[self.id]
        await self._replay()
        return self._ending()

    def _ending(self):
        if isinstance(endings[self.id], Exception):
            raise endings[self.id]
        return endings[self.id]


class OnDBOS(Engine):
    name = 'dbos'
    retried = {'retries_allowed': True, 'max_attempts': 3, 'interval_seconds': 0.01}

    def __init__(self, path):
        self.path = path

    def durability(self, **options):
        return DBOSDurability(model_step_config=self.retried, **options)

    async def _execute(self, agent):
        with SetWorkflowID(self.id), contextlib.suppress(Exception):
            await dbos_workflow(self.id)

    async def _replay(self):
        handle = await DBOS.fork_workflow_async(self.id, 10_000)
        with contextlib.suppress(Exception):
            await handle.get_result(polling_interval_sec=0.05)

    async def recorded(self):
        with sqlite3.connect(self.path) as database:
            rows = database.execute('SELECT output, error FROM operation_outputs WHERE workflow_uuid = ?', [self.id])
            return b''.join(map(base64.b64decode, filter(None, itertools.chain(*rows))))


class OnTemporal(Engine):
    name = 'temporal'
    retried = {'retry_policy': RetryPolicy(timedelta(milliseconds=10), maximum_attempts=3)}

    def __init__(self, client):
        self.client = client

    def durability(self, **options):
        return TemporalDurability(model_activity_config=self.retried, **options)

    async def _execute(self, agent):
        options = {'workflows': [TemporalWorkflow], 'workflow_runner': UnsandboxedWorkflowRunner()}
        async with Worker(self.client, task_queue=self.id, plugins=[AgentPlugin(agent)], **options):
            self.handle = await self.client.start_workflow(
                TemporalWorkflow.run, self.id, id=self.id, task_queue=self.id, execution_timeout=timedelta(seconds=60)
            )
            try:
                await self.handle.result()
            except WorkflowFailureError as failure:
                assert 'timed out' not in str(failure.cause).lower(), endings.get(self.id)

    async def _replay(self):
        options = {'workflow_runner': UnsandboxedWorkflowRunner(), 'plugins': [PydanticAIPlugin()]}
        await Replayer(workflows=[TemporalWorkflow], **options).replay_workflow(await self.handle.fetch_history())

    async def recorded(self):
        return b''.join(event.SerializeToString() for event in (await self.handle.fetch_history()).events)
