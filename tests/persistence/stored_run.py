"""Usage: URL LEASE PROMPT. An empty prompt resumes. `approve` approves the refund when stdin is closed."""

import sys

from pydantic_ai import DeferredToolResults
from pydantic_ai.persistence import ApprovalAlreadyUsed, StepPersistence
from tests.persistence.crashing import make_agent

url, lease, prompt = sys.argv[1:]
agent, answers = make_agent(StepPersistence(url, lease=float(lease))), None
if prompt == 'approve':
    prompt, answers = '', DeferredToolResults(approvals={'r': True})
    print('ready', flush=True)
    sys.stdin.read()
try:
    print(agent.run_sync(prompt or None, conversation_id='c', deferred_tool_results=answers).output)
except ApprovalAlreadyUsed:
    print('refused')
