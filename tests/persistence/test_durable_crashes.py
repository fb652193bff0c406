import asyncio
import uuid
from datetime import timedelta

import pytest

from pydantic_ai import DeferredToolResults
from tests.persistence.crashing import (
    ANSWER,
    STEPS,
    assert_only_killed_steps_were_repeated,
    finish,
    start,
    steps_taken,
)


@pytest.fixture
def dbos(url, tmp_path):
    pytest.importorskip('dbos')
    return lambda prompt, *kill_at: finish(start('dbos_run', tmp_path, url, prompt, kill_at=kill_at))


def test_dbos_run_killed_at_every_step_repeats_no_finished_one(dbos, tmp_path):
    assert [dbos('five', *STEPS), *(dbos('', *STEPS) for _ in STEPS)] == ['killed'] * len(STEPS) + [ANSWER]
    assert_only_killed_steps_were_repeated(tmp_path)


@pytest.mark.parametrize('url', ['sqlite'], indirect=True)
def test_dbos_parallel_calls_that_finished_are_not_repeated(dbos, tmp_path):
    assert [dbos('parallel', 'tool4'), dbos('')] == ['killed', ANSWER]
    assert sorted(steps_taken(tmp_path)) == ['model0', 'model5', 'tool0', 'tool1', 'tool2', 'tool3', 'tool4', 'tool4']


def test_dbos_approval_needs_no_process_and_runs_at_most_once(dbos, tmp_path):
    assert [dbos('refund', 'waiting'), dbos('approve', 'refund')] == ['killed'] * 2
    assert 'outcome of this call is unknown' in dbos('')
    assert [name for name in steps_taken(tmp_path) if name != 'waiting'] == ['model0', 'refund', 'model1']


class Cluster:
    """Starts a workflow, and worker after worker. The next one is always loaded and waiting."""

    def __init__(self, address, folder):
        self.address, self.folder, self.queue, self.workers = address, folder, uuid.uuid4().hex, []

    async def begin(self, prompt, *kill_at):
        from temporalio.client import Client

        from pydantic_ai.durable_exec.temporal import PydanticAIPlugin

        self.kill_at = kill_at
        self._load_worker()
        client = await Client.connect(self.address, plugins=[PydanticAIPlugin()])
        options = {'id': self.queue, 'task_queue': self.queue, 'task_timeout': timedelta(seconds=5)}
        return await client.start_workflow('Chat', prompt, **options)

    def _load_worker(self):
        self.workers.append(start('temporal_run', self.folder, self.address, self.queue, kill_at=self.kill_at))

    def next_worker(self):
        worker = self.workers[-1]
        assert worker.stdout.readline() == 'ready\n'
        print(file=worker.stdin, flush=True)
        self._load_worker()
        return worker


@pytest.fixture
def cluster(temporal_address, tmp_path):
    cluster = Cluster(temporal_address, tmp_path)
    yield cluster
    for worker in cluster.workers:
        with worker:
            worker.kill()


async def test_temporal_workers_finish_a_run_killed_at_every_step_and_it_replays(cluster, tmp_path):
    from temporalio.worker import Replayer

    from pydantic_ai.durable_exec.temporal import PydanticAIPlugin
    from tests.persistence.temporal_run import Chat

    handle = await cluster.begin('five', *STEPS)
    for _ in STEPS:
        assert cluster.next_worker().wait(120) == -9
    cluster.next_worker()
    assert await handle.result() == ANSWER
    await Replayer(workflows=[Chat], plugins=[PydanticAIPlugin()]).replay_workflow(await handle.fetch_history())
    assert_only_killed_steps_were_repeated(tmp_path)


async def test_temporal_approval_needs_no_process_and_runs_at_most_once(cluster, tmp_path):
    handle = await cluster.begin('refund', 'refund')
    first = cluster.next_worker()
    while not await handle.query('is_paused'):
        await asyncio.sleep(0.1)
    first.kill()
    await handle.signal('answer', DeferredToolResults(approvals={'r': True}))
    assert cluster.next_worker().wait(120) == -9
    cluster.next_worker()
    assert 'outcome of this call is unknown' in await handle.result()
    assert steps_taken(tmp_path) == ['model0', 'refund', 'model1']
