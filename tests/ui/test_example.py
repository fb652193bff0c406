import runpy
from pathlib import Path

import httpx

from tests.support import call, scripted
from tests.ui.support import body, events_of, message, serve, text, tool_parts


def test_the_chat_server():
    example = runpy.run_path(str(Path(__file__).parents[2] / 'docs/examples/chat_server.py'))
    example['agent'].model = scripted(call('refund', order='A1'), 'Done.', 'Hello.')
    with serve(example['app']) as url, httpx.Client(base_url=url, timeout=60) as client:
        asked = tool_parts(events_of(client.post('/api/chat', json=body('Refund A1')).text))
        assert not example['refunded']
        done = client.post('/api/chat', json=body('Refund A1', message('assistant', *asked)))
        assert (text(events_of(done.text)), example['refunded']) == ('Done.', ['A1'])
        run = {'threadId': 't', 'runId': 'r', 'messages': [{'id': 'u', 'role': 'user', 'content': 'Hi'}]}
        assert text(events_of(client.post('/ag-ui', json=run).text)) == 'Hello.'
        assert client.get('/a2a/.well-known/agent-card.json').json()['name'] == 'support'
