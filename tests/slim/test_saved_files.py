"""Specs and checkpoints as editors and other tools save them."""

import json

import pytest

from pydantic_ai import Agent, UserError
from pydantic_ai.batch import Batch


@pytest.mark.parametrize(
    ('name', 'text', 'message'),
    [
        ('agent.json', '', 'it is empty'),
        ('agent.yaml', '\n', 'it is empty'),
        ('agent.yaml', 'model:test', 'keys and values'),
        ('agent.json', '{"model_settings": {"temperature": NaN}}', 'temperature cannot be nan'),
        ('agent.yaml', 'model_settings: {top_p: .inf}', 'top_p cannot be inf'),
    ],
)
def test_a_spec_names_its_fault(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=message):
        Agent.from_file(tmp_path / name)


def run(checkpoint):
    return Batch(Agent('test'), ['a', 'b'], checkpoint=checkpoint).run_sync()


def test_a_checkpoint_with_sorted_keys_and_spaces_opens(tmp_path):
    run(path := tmp_path / 'job')
    records = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text(''.join(json.dumps(record, sort_keys=True) + '\n' for record in records))
    assert [result.restored for result in run(path)] == [True, True]


def test_a_checkpoint_with_carriage_returns_alone_is_not_erased(tmp_path):
    run(path := tmp_path / 'job')
    path.write_bytes(saved := path.read_bytes().replace(b'\n', b'\r'))
    with pytest.raises(UserError, match='damaged at line 1'):
        run(path)
    assert path.read_bytes() == saved
