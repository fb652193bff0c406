import runpy
import sys

import pytest


@pytest.mark.parametrize(
    ('example', 'expected'),
    [
        ('delegation', ['researching', '3 requests by both agents']),
        ('hand_off', ['handed to billing', '2 requests by both agents']),
        ('agent_graph', ['decision --> plan: again', "'lamp':", '2 rounds, 6 requests']),
    ],
)
def test_the_examples_of_several_agents(example, expected, pytestconfig, monkeypatch, capsys):
    monkeypatch.setattr(sys, 'argv', [example, 'test'])
    runpy.run_path(str(pytestconfig.rootpath / f'docs/examples/{example}.py'), run_name='__main__')
    printed = capsys.readouterr().out
    assert [text for text in expected if text not in printed] == []
