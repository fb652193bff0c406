"""The UI adapters on workers that share nothing but the database."""

import json

import pytest

from pydantic_ai import Agent
from pydantic_ai.persistence import ConversationStore, StepPersistence
from pydantic_ai.ui import Approvals
from pydantic_ai.ui.vercel_ai import VercelAIAdapter
from tests.support import call, parts, scripted


def user(text):
    return {'id': text, 'role': 'user', 'parts': [{'type': 'text', 'text': text}]}


def assistant(*parts):
    return {'id': 'a', 'role': 'assistant', 'parts': list(parts)}


def text(text):
    return {'type': 'text', 'text': text}


async def post(agent, url, *messages):
    body = json.dumps({'id': 'chat', 'trigger': 'submit-message', 'messages': messages}).encode()
    approvals = Approvals('a secret that all workers share', ConversationStore(url))
    adapter = VercelAIAdapter(agent, VercelAIAdapter.build_run_input(body), sdk_version=6, approvals=approvals)
    lines = [line.removeprefix('data: ') async for line in adapter.encode_stream(adapter.run_stream())]
    return {chunk['type']: chunk for chunk in map(json.loads, lines[:-1])}


@pytest.mark.parametrize('stored', [False, True])
async def test_an_approval_works_once_across_workers(url, stored):
    model, refunds = scripted('hello', call('refund', 'r', amount=5), 'refunded', 'welcome'), []
    agent = Agent(model, capabilities=[StepPersistence(url)] if stored else [])

    @agent.tool_plain(requires_approval=True)
    def refund(amount: int) -> str:
        refunds.append(amount)
        return 'ok'

    await post(agent, url, user('hi'))
    chat = user('hi'), assistant(text('hello')), user('refund')
    approval = {'id': (await post(agent, url, *chat))['tool-approval-request']['approvalId'], 'approved': True}
    tool = {'type': 'tool-refund', 'toolCallId': 'r', 'input': {'amount': 5}, 'approval': approval}
    approving = assistant({**tool, 'state': 'approval-responded'})
    assert (await post(agent, url, *chat, approving))['text-delta']['delta'] == 'refunded'
    assert 'already used' in (await post(agent, url, *chat, approving))['error']['errorText']
    done = assistant({**tool, 'state': 'output-available', 'output': 'ok'}, text('refunded'))
    assert (await post(agent, url, *chat, done, user('thanks')))['text-delta']['delta'] == 'welcome'
    assert refunds == [5]
    if stored:
        messages = await ConversationStore(url).load('chat')
        assert [part.content for part in parts(messages, 'user-prompt')] == ['hi', 'refund', 'thanks']
        assert len(messages) == 8
