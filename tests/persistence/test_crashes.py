import pytest

from tests.persistence.crashing import (
    ANSWER,
    STEPS,
    assert_only_killed_steps_were_repeated,
    finish,
    start,
    steps_taken,
)


@pytest.fixture
def run(url, tmp_path):
    return lambda prompt, *kill_at: finish(start('stored_run', tmp_path, url, '0.3', prompt, kill_at=kill_at))


def test_a_run_killed_at_every_step_repeats_no_finished_one(run, tmp_path):
    endings = [run('five', *STEPS), *(run('', *STEPS) for _ in STEPS)]
    assert endings == ['killed'] * len(STEPS) + [ANSWER]
    assert run('') == ANSWER
    assert_only_killed_steps_were_repeated(tmp_path)


def test_parallel_calls_that_finished_are_not_repeated(run, tmp_path):
    assert [run('parallel', 'tool4'), run('')] == ['killed', ANSWER]
    assert sorted(steps_taken(tmp_path)) == ['model0', 'model5', 'tool0', 'tool1', 'tool2', 'tool3', 'tool4', 'tool4']


@pytest.mark.parametrize('next_prompt', ['approve', '', 'did it work?'])
def test_a_crash_in_an_approved_call_leaves_its_outcome_unknown(run, tmp_path, next_prompt):
    run('refund')
    assert run('approve', 'refund') == 'killed'
    assert 'outcome of this call is unknown' in run(next_prompt)
    assert steps_taken(tmp_path).count('refund') == 1


def test_a_crash_after_an_approved_call_keeps_its_result(run, tmp_path):
    run('refund')
    assert [run('approve', 'model1'), run('approve')] == ['killed', 'ready\nrefunded']
    assert steps_taken(tmp_path).count('refund') == 1


def test_eight_processes_given_one_approval_run_the_tool_once(run, url, tmp_path):
    run('refund')
    workers = [start('stored_run', tmp_path, url, '60', 'approve') for _ in range(8)]
    assert [worker.stdout.readline() for worker in workers] == ['ready\n'] * 8
    for worker in workers:
        worker.stdin.close()
        worker.stdin = None
    assert sorted(map(finish, workers)) == ['refunded'] + ['refused'] * 7
    assert steps_taken(tmp_path) == ['model0', 'refund', 'model1']


def test_processes_can_create_the_tables_at_once(url, tmp_path):
    workers = [start('stored_run', tmp_path, url, '60', 'five') for _ in range(4)]
    assert list(map(finish, workers)) == [ANSWER] * 4
