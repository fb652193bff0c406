"""The example applications, each in a process of its own, as a user runs them."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.local import real_model
from tests.support import API_KEY, call, chat

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / 'docs/examples'
llama = real_model.llama


@pytest.fixture
def provider(server, monkeypatch):
    """The scripted server, in place of OpenAI for the processes that the test starts."""
    monkeypatch.setenv('OPENAI_BASE_URL', f'{server.url}/v1')
    monkeypatch.setenv('OPENAI_API_KEY', API_KEY)
    return server


def run(example, *arguments, cwd, typed=''):
    command = [sys.executable, EXAMPLES / example, *arguments]
    done = subprocess.run(command, cwd=cwd, input=typed, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def support_bot(folder, model):
    """Gives a function that makes a request as a user. The server is killed at the end, with no time to tidy up."""
    with socket.create_server(('127.0.0.1', 0)) as listener:
        port, fd = listener.getsockname()[1], listener.fileno()
        command = [sys.executable, '-m', 'uvicorn', '--app-dir', EXAMPLES, '--fd', str(fd), 'support_bot:app']
        process = subprocess.Popen(command, cwd=folder, env={**os.environ, 'PAI_MODEL': model}, pass_fds=[fd])

    def request(user, path, **body):
        options = {'headers': {'authorization': f'Bearer {user}-token'}, 'timeout': 300, 'trust_env': False}
        return httpx.request('POST' if body else 'GET', f'http://127.0.0.1:{port}{path}', json=body or None, **options)

    try:
        yield request
    finally:
        process.kill()
        process.wait()


def refund_across_a_restart(folder, model):
    """What the bot says once staff have approved."""
    with support_bot(folder, model) as request:
        assert 'Please wait' in request('ada', '/chat', message='I want a refund for order 1042.').json()['reply']
    with support_bot(folder, model) as request:
        (waiting,) = request('staff', '/approvals').json()
        assert (waiting['customer'], waiting['tool'], waiting['args']) == ('ada', 'refund_order', {'order_id': 1042})
        assert request('ada', '/approvals', **waiting, approved=True).status_code == 403
        assert b'refunded' not in (folder / 'shop.db').read_bytes()
        approved = request('staff', '/approvals', **waiting, approved=True)
        assert b'refunded' in (folder / 'shop.db').read_bytes()
        assert request('staff', '/approvals', **waiting, approved=True).status_code == 409
    return approved.json()['reply']


def test_a_refund_is_approved_after_a_restart(provider, tmp_path):
    provider.play(chat(call('refund_order', 'r', order_id=1042)), chat('Refunded.'))
    assert refund_across_a_restart(tmp_path, 'openai:gpt-4o') == 'Refunded.'
    assert [message['content'] for message in provider.sent['messages'][1:]] == [
        'I want a refund for order 1042.',
        None,
        'The desk lamp was refunded.',
    ]


def test_the_embedded_model_asks_for_a_refund(llama, tmp_path):
    assert refund_across_a_restart(tmp_path, 'local:default')


def test_customers_see_only_their_own_orders_and_chats(provider, tmp_path):
    provider.play(*[chat(call('track_parcel', order_id=1042)), chat('There.')] * 2)
    with support_bot(tmp_path, 'openai:gpt-4o') as request:
        request('ada', '/chat', message='Where is 1042?')
        assert 'desk lamp' in str(provider.sent)
        request('bob', '/chat', message='Where is 1042?')
        assert 'desk lamp' not in str(provider.sent) and 'has no order 1042' in str(provider.sent)
        assert request('eve', '/chat', message='Hello').status_code == 401


@pytest.mark.parametrize(('typed', 'issue'), [('y\n', '7.closed'), ('\n', '7.md')])
def test_the_coding_agent_fixes_an_issue_and_asks_before_closing_it(provider, tmp_path, typed, issue):
    pytest.importorskip('mcp')
    if not shutil.which('bwrap'):
        pytest.skip('bubblewrap is not installed')
    for path, text in ('repo/half.py', 'print(1 // 2)\n'), ('issues/7.md', 'half.py should print 0.5'):
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(text)
    provider.play(
        chat(call('open_issues')),
        chat(call('edit_file', path='/half.py', old_string='//', new_string='/')),
        chat(call('execute', command='python half.py')),
        chat(call('task', subagent_type='general-purpose', description='Close issue 7.')),
        chat(call('close_issue', number=7)),
        chat('Asked.'),
        chat('Fixed.'),
    )
    printed = run('coding_agent.py', 'repo', 'issues', 'openai:gpt-4o', cwd=tmp_path, typed=typed)
    assert printed == "Allow close_issue {'number': 7}? [y/N] Fixed.\n"
    issues, _, output, _ = [message['content'] for message in provider.sent['messages'] if message['role'] == 'tool']
    assert json.loads(issues) == {'7': 'half.py should print 0.5'} and '0.5' in output
    assert os.listdir(tmp_path / 'issues') == [issue]


def test_the_embedded_model_extracts_a_batch(llama, tmp_path):
    (tmp_path / 'a.txt').write_text('Invoice from Acme. Total: 12.50')
    run('batch_extraction.py', '.', 'out.jsonl', cwd=tmp_path)
    assert json.loads((tmp_path / 'out.jsonl').read_text()) == {'file': 'a.txt', 'vendor': 'Acme', 'total': 12.5}


def test_every_example_is_in_the_table():
    listed = re.findall(r'\]\((\w+\.py)\)', (EXAMPLES / 'README.md').read_text('utf-8'))
    assert sorted(listed) == sorted(path.name for path in EXAMPLES.glob('*.py'))
