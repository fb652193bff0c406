import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import API_KEY, call, chat


def run_example(name, folder, **environment):
    path = Path(__file__).parents[2] / 'docs' / 'examples' / name
    options = {'cwd': folder, 'env': {**os.environ, **environment}, 'timeout': 120}
    return subprocess.check_output([sys.executable, path], text=True, **options).splitlines()


@pytest.fixture
def openai(server):
    response = {'id': 'r', 'status': 'completed', 'usage': {'input_tokens': 1, 'output_tokens': 1}}
    refund = {'type': 'function_call', 'call_id': 'c', 'name': 'refund', 'arguments': '{"order": 7}'}
    text = {'type': 'message', 'role': 'assistant', 'content': [{'type': 'output_text', 'text': 'Done.'}]}

    def reply(item, part):
        return lambda request: chat(part)(request) if 'chat' in request.path else {**response, 'output': [item]}

    server.play(reply(refund, call('refund', order=7)), reply(text, 'Done.'))
    return {'OPENAI_BASE_URL': f'{server.url}/v1', 'OPENAI_API_KEY': API_KEY}


def test_stored_conversation(tmp_path):
    refunding, *rest = run_example('stored_conversation.py', tmp_path)
    assert refunding.startswith('refunding')
    assert rest == ['Your money is on its way.', 'already approved']


def test_dbos(tmp_path, openai):
    pytest.importorskip('dbos')
    assert run_example('durable_dbos.py', tmp_path, **openai) == ['refunding order 7', 'Done.']


def test_temporal(tmp_path, openai, temporal_address):
    printed = run_example('durable_temporal.py', tmp_path, TEMPORAL_ADDRESS=temporal_address, **openai)
    assert printed == ['refunding order 7', 'Done.']
