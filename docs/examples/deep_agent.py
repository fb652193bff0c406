"""A deep agent fixes a failing test through a sub-agent and an approval. Usage: `python deep_agent.py [MODEL]`.

It needs bubblewrap. Without a model, a script plays that part; the files, the sandbox and the approval are real.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

from pydantic_ai import DeferredToolRequests
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_deep import DeepAgentDeps, LocalWorkspace, SubAgentConfig, create_deep_agent

REPOSITORY = {
    'stats.py': 'def mean(values):\n    return sum(values) // len(values)\n',
    'test_stats.py': (
        'import unittest\n\nfrom stats import mean\n\n\nclass TestMean(unittest.TestCase):\n'
        '    def test_fraction(self):\n        self.assertEqual(mean([1, 2]), 1.5)\n'
    ),
}
TEST = 'python -B -m unittest'
FIXER: SubAgentConfig = {
    'name': 'fixer',
    'description': 'Fixes one bug.',
    'instructions': 'Find the cause of the failure that you are given, and make the smallest change that fixes it.',
}


def scripted_model() -> FunctionModel:
    todo = {'content': 'Fix the test', 'active_form': 'Fixing the test'}
    replies = [
        ToolCallPart('write_todos', {'todos': [{**todo, 'status': 'in_progress'}]}),
        ToolCallPart('execute', {'command': TEST}),
        ToolCallPart('task', {'subagent_type': 'fixer', 'description': 'mean([1, 2]) gives 1, not 1.5.'}),
        # The sub-agent:
        ToolCallPart('grep', {'pattern': 'def mean'}),
        ToolCallPart('read_file', {'path': '/stats.py'}),
        ToolCallPart('edit_file', {'path': '/stats.py', 'old_string': '//', 'new_string': '/'}),
        TextPart('`mean` rounded down. It now divides exactly.'),
        # The main agent again:
        ToolCallPart('execute', {'command': TEST}),
        ToolCallPart('write_todos', {'todos': [{**todo, 'status': 'completed'}]}),
        TextPart('`mean` used integer division. The test passes now.'),
    ]
    return FunctionModel(lambda messages, info: ModelResponse([replies.pop(0)]))


async def main(folder: str) -> None:
    for name, text in REPOSITORY.items():
        Path(folder, name).write_text(text)
    workspace, deps = LocalWorkspace(folder), DeepAgentDeps()
    model = sys.argv[1] if len(sys.argv) > 1 else scripted_model()
    agent = create_deep_agent(model, workspace=workspace, subagents=[FIXER], interrupt_on={'edit_file': True})

    print('before:', (await workspace.execute(TEST, timeout=60)).output.splitlines()[-1])
    result = await agent.run(f'`{TEST}` fails. Have the fixer repair it.', deps=deps)
    while isinstance(result.output, DeferredToolRequests):
        for call in result.output.approvals:
            print('approving', call.tool_name, call.args_as_dict())
        answers = result.output.build_results(approve_all=True)
        result = await agent.run(message_history=result.all_messages(), deferred_tool_results=answers, deps=deps)
    print(result.output)
    print('after:', (await workspace.execute(TEST, timeout=60)).output.splitlines()[-1])


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(main(folder))
