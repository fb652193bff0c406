import asyncio
import enum
import functools
import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal

import httpx
import pytest
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from typing_extensions import TypeAliasType

from pydantic_ai import (
    Agent,
    BinaryContent,
    FunctionToolset,
    ModelRetry,
    RunContext,
    RunUsage,
    Tool,
    ToolCallPart,
    ToolFailed,
    ToolReturn,
    UnexpectedModelBehavior,
    UserError,
    capture_run_messages,
)
from pydantic_ai.capabilities import Hooks
from pydantic_ai.testing import TestModel
from pydantic_ai.tool_manager import ToolManager
from tests.support import call, chat, parts, scripted


async def results(tools, *calls, **options):
    """What the model is told about the calls of one response."""
    result = await Agent(scripted(list(calls), 'done'), tools=tools, **options).run('go')
    return result.all_messages()[2].parts


DOCSTRINGS = {
    'google': 'Find it.\n\nArgs:\n    query (str): What to\n        look for.\n    limit: How many.\n\nRaises:\n    KeyError: Never.',
    'numpy': 'Find it.\n\nParameters\n----------\nquery : str\n    What to\n    look for.\nlimit : int\n    How many.\n\n'
    'Raises\n------\nKeyError\n    Never.',
    'sphinx': 'Find it.\n\n:param query: What to\n    look for.\n:type query: str\n:param int limit: How many.\n:raises KeyError: Never.',
}  # fmt: skip


@pytest.mark.parametrize('style', DOCSTRINGS)
@pytest.mark.parametrize('indent', ['', '        '])
def test_docstrings(style, indent):
    def find(query: str, limit: int = 5) -> list[str]: ...

    find.__doc__ = DOCSTRINGS[style].replace('\n', f'\n{indent}')
    definition = Tool(find, require_parameter_descriptions=True).tool_def
    assert definition.description.startswith('Find it.\n\n') and definition.description.endswith('Never.')
    assert 'How many' not in definition.description
    assert definition.parameters_json_schema == {
        'type': 'object',
        'additionalProperties': False,
        'required': ['query'],
        'properties': {
            'query': {'type': 'string', 'description': 'What to\nlook for.'},
            'limit': {'type': 'integer', 'default': 5, 'description': 'How many.'},
        },
    }
    assert definition.return_schema == {'type': 'array', 'items': {'type': 'string'}}


def test_a_docstring_that_does_not_parse_stays_whole():
    def find(query: str):
        """Find it.

        Args:
            just some words
        """

    assert 'just some words' in Tool(find).description


def test_plain_and_rich_parameters_give_the_same_schema():
    def plain(a: str, b: list[int] | None = None, c: Literal['x', 'y'] = 'x', d: dict[str, float] | None = None): ...

    def rich(
        a: Annotated[str, ''], b: list[int] | None = None, c: Literal['x', 'y'] = 'x', d: dict[str, float] | None = None
    ): ...

    assert Tool(plain).tool_def.parameters_json_schema == Tool(rich).tool_def.parameters_json_schema


class Colour(enum.Enum):
    RED = 'red'


class Point(BaseModel):
    """A point."""

    x: int


async def test_every_kind_of_parameter():
    def mixed(a: int, /, b: Colour, *rest: int, when: date, schema: int = Field(3, ge=1), **more: float):
        return repr((a, b, rest, when, schema, more))

    def whole(point: Point):
        return point.x

    told = await results(
        [mixed, whole], call('mixed', a=1, b='red', rest=[2], when='2026-01-02', z='1.5'), call('whole', x='7')
    )
    assert [part.content for part in told] == [repr((1, Colour.RED, (2,), date(2026, 1, 2), 3, {'z': 1.5})), 7]
    assert (Tool(whole).description, Tool(whole).tool_def.parameters_json_schema['required']) == ('A point.', ['x'])


async def test_partials_wrappers_objects_and_local_types():
    @dataclass
    class Local:
        n: int

    def fetch(url: str, key: str) -> str:
        return f'{url} {key}'

    def postponed(ctx: 'RunContext[OnlyForCheckers]', value: 'Local', times: 'int'):  # noqa: F821
        return value.n * times

    @functools.wraps(fetch)
    async def wrapper(*args, **kwargs):
        return fetch(*args, **kwargs)

    class Doubler:
        async def __call__(self, n: int) -> int:
            return 2 * n

    tools = [functools.partial(fetch, key='secret'), Tool(postponed), Tool(wrapper, name='wrapped'), Doubler()]
    assert 'secret' not in repr(Tool(tools[0]).tool_def)
    calls = call('fetch', url='u'), call('postponed', value={'n': 2}, times=3), call('wrapped', url='u', key='k')
    told = await results(tools, *calls, call('Doubler', n=2), call('fetch', url='u', key='mine'))
    assert [part.content for part in told[:4]] == ['u secret', 6, 'u k', 4] and told[4].part_kind == 'retry-prompt'


def test_functions_that_cannot_be_tools():
    async def progress():
        yield 1

    def late(n: int, ctx: RunContext): ...
    def first(ctx: RunContext): ...
    def opaque(lock: threading.Event): ...
    def missing(value: 'Nowhere'): ...  # noqa: F821
    def undescribed(n: int): ...

    agent = Agent('test')
    for register, message in [
        (lambda: agent.tool_plain(progress), 'generator'),
        (lambda: agent.tool_plain(late), 'only be the first'),
        (lambda: agent.tool_plain(first), 'only be the first'),
        (lambda: agent.tool(undescribed), 'must be a RunContext'),
        (lambda: agent.tool_plain(opaque), 'no JSON schema'),
        (lambda: agent.tool_plain(missing), 'Nowhere'),
        (lambda: agent.tool_plain(require_parameter_descriptions=True)(undescribed), 'descriptions for n'),
        (lambda: Agent('test', tools=[first, first]), 'conflicts'),
    ]:
        with pytest.raises(UserError, match=message):
            register()


async def test_from_schema_passes_arguments_as_they_are():
    tool = Tool.from_schema(lambda ctx, **kw: (ctx.tool_name, kw), 'raw', 'Raw.', {'type': 'object'}, takes_ctx=True)
    assert (await results([tool], call('raw', a='1')))[0].content == ('raw', {'a': '1'})


async def test_quoted_structures_are_decoded_and_strings_are_not():
    def take(items: list[Point] | None, text: str, point: Point):
        return [items[0].x, text, point.x]

    told = await results(
        [take], call('take', items='[{"x": 1}]', text='[2]', point='{"x": 3}'), call('take', items='[oops')
    )
    assert told[0].content == [1, '[2]', 3] and told[1].part_kind == 'retry-prompt'


async def test_strict_types_accept_json_from_a_dict():
    class Strict(BaseModel):
        model_config = ConfigDict(strict=True)
        day: date

    def take(value: Strict):
        return value.day.year

    assert (await results([take], call('take', day='2026-01-02')))[0].content == 2026


async def test_the_retry_budget_resets_on_success_only():
    seen = []

    def flaky(ctx: RunContext, ok: bool):
        seen.append((ctx.retry, ctx.last_attempt))
        if not ok:
            raise ModelRetry('No.')

    bad, good, other = call('flaky', ok=False), call('flaky', ok=True), call('unknown')
    with pytest.raises(UnexpectedModelBehavior, match="'flaky' exceeded max retries count of 1"):
        await Agent(scripted(bad, good, bad, other, bad), tools=[flaky]).run('go')
    assert seen == [(0, False), (1, True), (0, False), (1, True)]
    assert await Agent(scripted(bad, bad, 'ok'), tools=[Tool(flaky, max_retries=2)]).run('go')
    assert await Agent(scripted(bad, bad, 'ok'), tools=[flaky]).run('go', retries={'tools': 2})


async def test_failures_that_reach_the_model(server):
    def gone():
        raise ToolFailed('No such order.')

    def fetch():
        httpx.Response(503, request=httpx.Request('GET', 'https://a.example/?key=secret')).raise_for_status()

    server.play(chat(call('gone'), call('fetch')), chat(call('gone')), chat(call('gone')), chat('ok'))
    await Agent(server.chat_model(), tools=[gone, fetch]).run('go')
    told = [message['content'] for message in server.sent['messages'] if message['role'] == 'tool']
    assert told[0] == '{"error":"No such order."}' and '503' in told[1] and 'secret' not in str(server.sent)


async def test_args_validator_and_timeouts():
    release = threading.Event()

    def positive(ctx, n):
        if n < 0:
            raise ModelRetry('Must be positive.')

    def root(n: int):
        return n**0.5

    async def slow():
        await asyncio.sleep(60)

    def stuck():
        release.wait()

    tools = [Tool(root, args_validator=positive, timeout=60), slow, stuck]
    told = await results(tools, call('root', n=-1), call('root', n=4), call('slow'), call('stuck'), tool_timeout=0.05)
    release.set()
    assert [part.content for part in told] == ['Must be positive.', 2, *['Timed out after 0.05 seconds.'] * 2]


async def test_files_and_extras_follow_all_the_results(server):
    image = BinaryContent(b'\x89PNG', media_type='image/png')

    def shot():
        return ToolReturn(['taken', image], content='Look closely.', metadata={'private': 1})

    server.play(chat(call('shot'), call('shot')), chat('ok'))
    result = await Agent(server.chat_model(), tools=[shot]).run('go')
    sent = server.sent['messages'][2:]
    assert [message['role'] for message in sent] == ['tool', 'tool', 'user', 'user', 'user']
    assert sent[0]['content'] == f'["taken","See file {image.identifier}"]'
    assert sent[2]['content'][1]['image_url']['url'] == image.data_uri and 'private' not in str(sent)
    assert parts(result.all_messages(), 'tool-return')[0].metadata == {'private': 1}


async def test_a_result_is_recorded_as_it_was():
    state = {'items': [1]}
    told = await results([Tool(lambda: state, name='read')], call('read'))
    state['items'].append(2)
    assert told[0].content == {'items': [1]}


async def test_a_result_that_is_not_json_names_its_tool(server):
    agent = Agent(server.play(chat(call('odd'))).chat_model(), tools=[Tool(lambda: object(), name='odd')])
    with pytest.raises(UserError, match="'odd' cannot be sent"):
        await agent.run('go')


async def test_prepare_edits_a_copy():
    def prepare(ctx, definition):
        definition.parameters_json_schema['properties']['n'].setdefault('description', ctx.deps)
        return definition if ctx.deps else None

    def square(n: int): ...

    model = TestModel(call_tools=[])
    agent = Agent(model, deps_type=str, tools=[Tool(square, prepare=prepare)])
    for user in 'Ann', 'Bo':
        await agent.run('go', deps=user)
        [tool] = model.last_model_request_parameters.function_tools
        assert tool.parameters_json_schema['properties']['n']['description'] == user
    await agent.run('go', deps='')
    assert model.last_model_request_parameters.function_tools == []


async def test_a_failure_waits_for_sync_siblings_and_keeps_their_results():
    started, release, log = threading.Event(), threading.Event(), []

    def charge():
        started.set()
        release.wait()
        return 'receipt'

    async def ship():
        try:
            await asyncio.Event().wait()
        finally:
            log.append('stopped')
            release.set()

    async def audit():
        await asyncio.to_thread(started.wait)
        raise LookupError

    with capture_run_messages() as history, pytest.raises(LookupError):
        await results([charge, ship, audit], call('charge'), call('ship'), call('audit'))
    assert log == ['stopped']
    assert [part.outcome for part in history[-1].parts] == ['success', 'failed', 'failed']


async def test_cancelling_a_sync_tool_keeps_its_result_and_starts_no_other():
    started, release, ran = threading.Event(), threading.Event(), []

    def step(n: int):
        ran.append(n)
        started.set()
        release.wait()
        return n

    with capture_run_messages() as history:
        task = asyncio.create_task(results([Tool(step, sequential=True)], call('step', n=1), call('step', n=2)))
    await asyncio.to_thread(started.wait)
    task.cancel()
    await asyncio.sleep(0.02)
    release.set()
    await asyncio.wait([task])
    assert task.cancelled() and ran == [1]
    assert [part.outcome for part in history[-1].parts] == ['success', 'failed']


@pytest.mark.parametrize(
    ('mode', 'finished', 'reported'),
    [('parallel', [0, 1], [0, 1]), ('parallel_ordered_events', [0, 1], [1, 0]), ('sequential', [1, 0], [1, 0])],
)
async def test_execution_modes(mode, finished, reported):
    order = []

    async def wait(turns: int):
        for _ in range(turns * 20):
            await asyncio.sleep(0)
        order.append(turns)
        return turns

    agent = Agent(scripted([call('wait', turns=1), call('wait', turns=0)], 'ok'), tools=[wait])
    with Agent.parallel_tool_call_execution_mode(mode):
        events = [event async for event in agent.run_stream_events('go')]
    assert order == finished
    assert [event.part.content for event in events if event.event_kind == 'function_tool_result'] == reported
    assert [part.content for part in parts(events[-1].result.all_messages(), 'tool-return')] == [1, 0]


async def test_the_manager_alone():
    def double(n: int):
        return 2 * n

    manager = ToolManager(FunctionToolset([double]))
    with pytest.raises(UserError, match='for_run_step'):
        await manager.handle_call(call('double', n=1))
    with pytest.raises(UserError, match='execution mode'):
        ToolManager.parallel_execution_mode('fast')
    manager = await manager.for_run_step(RunContext(deps=None, model=TestModel(), usage=RunUsage()))
    assert await manager.handle_call(ToolCallPart('double', '{"n": 2}')) == 4
    with pytest.raises(ValidationError):
        await manager.handle_call(call('double'), wrap_validation_errors=False)
    assert manager.failed_tools == set()
    invalid = await manager.validate_tool_call(call('double', n='x' * 10_000))
    assert not invalid.args_valid and len(str(invalid.validation_error)) < 3000
    assert (await manager.for_run_step(manager.ctx)).ctx.retries == {'double': 1}


@pytest.mark.parametrize(
    ('docstring', 'description'),
    [
        ('Args:\n    x: the x\n    y: the y', None),
        ('Do.\n\n:param dict[str, int] x: the x\n:param int or None y: the y', 'Do.'),
        ('Do.\n\nargs:\n    - `x` (Literal["a:b"]): the x\n    **y**:\n        the y', 'Do.'),
        ('Do.\n\nArgs:\n    ctx: hidden\n    x: the x\n    y: the y\n    **more: any', 'Do.\n\nArgs:\n    **more: any'),
        ('Do.\n\nParameters\n---\nx : int\n    the x\ny : the y\n\nNever twice.', 'Do.\n\nNever twice.'),
    ],
)
def test_loosely_written_docstrings_lose_nothing(docstring, description):
    def tool(ctx: RunContext, x: int, y: int = Field(alias='why'), **more: str): ...

    tool.__doc__ = docstring
    definition = Tool(tool).tool_def
    described = {key: entry['description'] for key, entry in definition.parameters_json_schema['properties'].items()}
    assert (definition.description, described) == (description, {'x': 'the x', 'why': 'the y'})


@pytest.mark.parametrize(
    'annotation', ["Literal['c', 'f']", 'Optional[int]', 'Annotated[int, Field(gt=0)]', 'list[Point]']
)
def test_postponed_annotations_on_the_first_parameter(annotation):
    def tool(value): ...

    tool.__annotations__ = {'value': annotation.replace('Optional', '__import__("typing").Optional')}
    assert Tool(tool).tool_def.parameters_json_schema['required'] == ['value']


async def test_the_model_cannot_set_what_is_bound_through_keywords():
    Context = TypeAliasType('Context', RunContext[None])

    def act(ctx: Context, user: str, **more: str):
        return user

    tool = Tool(functools.partial(act, user='ann'))
    told = await results([tool], call('act', note='x'), call('act', user='admin'), call('act', ctx='x'))
    assert [part.part_kind for part in told] == ['tool-return', 'retry-prompt', 'retry-prompt']
    assert (told[0].content, tool.description) == ('ann', None)


async def test_results_that_could_change_or_run_out():
    point = Point(x=1)
    values = [map(int, '12'), {'a': 1}.keys(), point, {(1, 2): 3}]
    tool = Tool.from_schema(lambda n: values[n], 'get', None, {'type': 'object'})
    result = await Agent(scripted([call('get', n=n) for n in range(4)], 'ok'), tools=[tool]).run('go')
    point.x = 2
    stored = json.loads(result.all_messages_json())[2]['parts']
    assert [part['content'] for part in stored] == [[1, 2], ['a'], {'x': 1}, {'1,2': 3}]


async def test_a_result_that_cannot_be_sent_leaves_a_history_that_can():
    with capture_run_messages() as history, pytest.raises(UserError, match='cannot be sent'):
        await results([Tool(lambda: object(), name='odd')], call('odd'))
    assert 'tool ran' in history[-1].parts[0].model_response_str()


async def test_a_validation_error_inside_a_tool_is_a_retry():
    def make(x: str):
        return Point(x=x)

    assert (await results([make], call('make', x='a')))[0].part_kind == 'retry-prompt'


async def test_a_sync_tool_that_fails_after_a_cancellation_leaves_no_stray_one():
    started, release = threading.Event(), threading.Event()

    def fail():
        started.set()
        release.wait()
        raise KeyError

    task = asyncio.create_task(results([fail], call('fail')))
    await asyncio.to_thread(started.wait)
    task.cancel()
    await asyncio.sleep(0.02)
    release.set()
    await asyncio.wait([task])
    assert task.cancelled()


async def test_results_are_copied_deeply_but_excluded_fields_are_left_alone():
    @dataclass(slots=True)
    class Slotted:
        items: list

    class Page(BaseModel):
        cursor: Any = Field(exclude=True)

    items, cursor = [1], iter('ab')
    values = [defaultdict(list, a=items), Slotted(items), Page(cursor=cursor), map(int, '1')]
    tool = Tool.from_schema(lambda n: values[n], 'get', None, {'type': 'object'})
    reading = Hooks(after_tool_execute=lambda ctx, *, result, **info: (to_json(result), result)[1])
    told = await results([tool], *(call('get', n=n) for n in range(4)), capabilities=[reading])
    items.append(2)
    assert [part.model_response_str() for part in told] == ['{"a":[1]}', '{"items":[1]}', '{}', '[1]']
    assert next(cursor) == 'a'


def test_a_file_that_a_tool_returns_equals_the_one_in_the_history():
    image = BinaryContent(b'png', media_type='image/png')
    result = Agent('test', tools=[Tool(lambda: image, name='draw')]).run_sync('Draw')
    assert result.all_messages()[2].parts[0].content == image
