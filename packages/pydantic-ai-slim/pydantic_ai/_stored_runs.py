"""How the runs of a paused tool call are stored, and how each is found again when the tool runs once more."""

from __future__ import annotations

import base64
import hashlib
import zlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ._json import Json, dumps
from ._utils import evolve
from .exceptions import UserError
from .messages import ModelMessage, ModelMessagesTypeAdapter

if TYPE_CHECKING:
    from ._loop.run import Run

_ADVICE = 'Give each agent a `name` of its own, or each run a prompt of its own.'


@dataclass(repr=False, eq=False)
class StoredRun:
    """What one run had done. `output` is JSON, if it had finished and its output comes back whole from that."""

    run_id: str
    messages: list[ModelMessage]
    output: str | None

    @classmethod
    def load(cls, record: Json) -> StoredRun:
        """Read a record of `store_runs`."""
        messages = ModelMessagesTypeAdapter.validate_json(zlib.decompress(base64.b64decode(record['messages'])))
        return cls(record['run_id'], messages, record['output'])


def store_runs(runs: dict[str, Run]) -> dict[str, Json]:
    """A record for each run, with what tells it apart. An approval must never reach another run than its own."""
    records = {key: {**_identity(run), **_progress(run)} for key, run in runs.items()}
    alike: dict[tuple[Any, ...], list[str]] = {}
    for key, record in records.items():
        alike.setdefault((record['agent'], record['name'], record['prompt']), []).append(key)
    for keys in alike.values():
        if len({id(runs[key].ctx.agent) for key in keys}) > 1:
            raise UserError(f'A tool paused while it ran several agents that cannot be told apart. {_ADVICE}')
        if len({id(runs[key].ctx.deps) for key in keys}) > 1:
            for key in keys:
                records[key]['deps'] = _digest(runs[key].ctx.deps)
    return records


def claim(run: Run, records: dict[str, Json]) -> str | None:
    """The key of the record that is this run's, if there is one."""
    own = _identity(run)
    same_agent = {
        key: record
        for key, record in records.items()
        if record['agent'] == own['agent'] and (record['name'] == own['name'] or None in (record['name'], own['name']))
    }
    if not same_agent and own['name']:  # its tools or instructions were changed while it waited
        same_agent = {key: record for key, record in records.items() if record['name'] == own['name']}
    found = [key for key, record in same_agent.items() if record['prompt'] == own['prompt']]
    if not found and len(same_agent) == 1:  # a prompt that changes from call to call, as with the time in it
        found = list(same_agent)
    if any('deps' in records[key] for key in found):
        deps = _digest(run.ctx.deps)
        if not (found := [key for key in found if records[key].get('deps') == deps]):
            raise UserError(f'A paused tool ran one agent with several deps, which cannot be told apart now. {_ADVICE}')
    return found[0] if found else None


def _identity(run: Run) -> Json:
    agent = run.ctx.agent
    tools = [name for toolset in run.plan.toolsets[:1] for name in getattr(toolset, 'tools', ())]
    shape = _digest([sorted(tools), run.plan.instructions.texts])
    return {'agent': shape, 'name': agent and agent.name, 'prompt': _digest(run.ctx.prompt)}


def _digest(value: Any) -> str:
    try:
        data = dumps(value)
    except ValueError:
        data = repr(value).encode(errors='replace')
    return hashlib.sha256(data).hexdigest()[:16]


def _progress(run: Run) -> Json:
    messages, output = list(run.messages), _output(run)
    if output is None and run.final and (call_id := run.final.tool_call_id):
        # Without the reply to its output call, the run will work the output out again.
        parts = [part for part in messages[-1].parts if getattr(part, 'tool_call_id', '') != call_id]
        messages[-1] = evolve(messages[-1], parts=parts)
    # Packed, because histories nest, and JSON inside JSON doubles its backslashes at each level.
    packed = base64.b64encode(zlib.compress(ModelMessagesTypeAdapter.dump_json(messages))).decode()
    return {'run_id': run.ctx.run_id, 'messages': packed, 'output': output}


def _output(run: Run) -> str | None:
    if run.result is None or (run.delegate and run.delegate.requests):
        return None
    try:
        adapter = run.plan.output.result_adapter()
        stored = adapter.dump_json(run.result.output, warnings='error')
        return stored.decode() if adapter.validate_json(stored) == run.result.output else None
    except Exception:  # any type at all can be an output function's result
        return None
