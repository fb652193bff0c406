import asyncio
import runpy
import subprocess
import sys
import threading
from pathlib import Path
from typing import Annotated

import pydantic.v1
import pytest
from langchain_core.documents import Document
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, StructuredTool, ToolException, tool
from langchain_core.tools import Tool as SingleInputTool
from langgraph.prebuilt import ToolRuntime
from langgraph.types import Command
from pydantic import BaseModel, Field, model_validator

from pydantic_ai import Agent, BinaryImage, ModelMessagesTypeAdapter, UserError
from pydantic_ai.ext.langchain import LangChainToolset, tool_from_langchain
from pydantic_ai.models.test import TestModel
from tests.support import call, scripted


def outcome(source, arguments, deps=None, **options):
    """The part that answers one call of the tool."""
    converted = tool_from_langchain(source, **options)
    agent = Agent(scripted(call(converted.name, 'call-1', **arguments), 'Done.'), tools=[converted])
    return agent.run_sync('Go', deps=deps).all_messages()[2].parts[0]


def schema(source):
    return tool_from_langchain(source).tool_def.parameters_json_schema


class Finder:
    name, description = 'find', 'Finds files.'
    args = {'ctx': {'type': 'string'}, 'seen': {'type': 'array', 'default': []}}

    def get_input_jsonschema(self):
        return {'type': 'object', 'properties': self.args}

    def run(self, tool_input):
        tool_input['seen'].append(threading.current_thread() is threading.main_thread())
        return tool_input


def test_protocol_alone_gets_fresh_defaults_off_the_loop():
    assert schema(Finder()) == {
        'type': 'object',
        'properties': Finder.args,
        'required': ['ctx'],
        'additionalProperties': False,
    }
    for _ in range(2):
        assert outcome(Finder(), {'ctx': 'a'}).content == {'ctx': 'a', 'seen': [False]}
    assert outcome(Finder(), {'other': 1}).content == 'other: no such argument\nctx: required'


def test_importing_the_bridge_does_not_import_langchain():
    code = 'import sys, pydantic_ai.ext.langchain; sys.exit("langchain_core" in sys.modules)'
    assert subprocess.run([sys.executable, '-c', code]).returncode == 0


def test_no_arguments():
    @tool
    def now() -> dict:
        """The time."""
        return {'hour': 12}

    assert schema(now) == {'type': 'object', 'properties': {}, 'additionalProperties': False}
    assert outcome(now, {}).content == {'hour': 12}


def test_async_only_tools():
    @tool
    async def double(n: int) -> int:
        """Doubles."""
        return n * 2

    class Negate(BaseTool):
        name: str = 'negate'
        description: str = 'Negates.'

        def _run(self, n: int):
            raise NotImplementedError

        async def _arun(self, n: int):
            return -n

    assert [outcome(source, {'n': 4}).content for source in (double, Negate())] == [8, -4]


def test_sync_tools_run_side_by_side():
    barrier = threading.Barrier(2, timeout=30)

    @tool
    def meet() -> int:
        """Waits for the other call."""
        return barrier.wait()

    agent = Agent(scripted([call('meet'), call('meet')], 'Done.'), toolsets=[LangChainToolset([meet])])
    assert {part.content for part in agent.run_sync('Go').all_messages()[2].parts} == {0, 1}


class Address(BaseModel):
    city: str


class Order(BaseModel):
    to: Address
    tags: list[str] = Field(default_factory=lambda: ['new'])
    size: int = Field(1, gt=0)


@pytest.mark.parametrize('with_injected', [False, True])
def test_nested_models_default_factories_and_constraints(with_injected):
    class Signed(Order):
        user: Annotated[str, InjectedToolArg] = ''

    @tool(args_schema=Signed if with_injected else Order)
    def ship(to, tags, size, user=''):
        """Ships."""
        return f'{to.city} {tags} {size}'

    shown = schema(ship)
    assert shown['required'] == ['to']
    assert shown['$defs']['Address']['required'] == ['city']
    assert shown['properties']['size']['exclusiveMinimum'] == 0
    assert outcome(ship, {'to': {'city': 'Oslo'}}).content == "Oslo ['new'] 1"
    retry = outcome(ship, {'to': {}})
    assert (retry.part_kind, retry.content) == ('retry-prompt', 'to.city: Field required')


@pytest.mark.parametrize('with_injected', [False, True])
def test_aliases(with_injected):
    class Mail(BaseModel):
        sender: str = Field(alias='from')

    class Signed(Mail):
        user: Annotated[str, InjectedToolArg] = ''

    @tool(args_schema=Signed if with_injected else Mail)
    def mail(sender, user=''):
        """Mails."""
        return sender

    assert schema(mail)['required'] == ['from']
    assert outcome(mail, {'from': 'me'}).content == 'me'


def test_pydantic_1_schema():
    class Old(pydantic.v1.BaseModel):
        n: int

    old = StructuredTool(name='old', description='Old.', args_schema=Old, func=lambda n: n + 1)
    assert outcome(old, {'n': 1}).content == 2
    assert 'valid integer' in outcome(old, {'n': 'x'}).content


def test_single_input_tool_with_a_name_that_providers_refuse():
    shout = SingleInputTool(name='Shout It!', description='Shouts.', func=str.upper)
    assert tool_from_langchain(shout).name == 'Shout_It_'
    assert schema(shout)['properties'] == {'tool_input': {'type': 'string'}}
    assert outcome(shout, {'tool_input': 'hi'}).content == 'HI'


def test_json_schema_arguments_are_validated():
    given = {'type': 'object', 'properties': {'n': {'type': 'integer'}}, 'required': ['n']}
    square = StructuredTool(name='square', description='Squares.', args_schema=given, func=lambda n: n * n)
    assert outcome(square, {'n': 3}).content == 9
    assert outcome(square, {'n': 'x'}).content == "$.n: 'x' is not of type 'integer'"
    assert 'additionalProperties' not in given


def test_arguments_that_look_like_a_call_stay_arguments():
    @tool
    def log(type: str, id: str) -> str:
        """Logs."""
        return f'{type} {id}'

    assert outcome(log, {'type': 'tool_call', 'id': '1'}).content == 'tool_call 1'


def test_artifact_is_stored_but_not_shown():
    @tool(response_format='content_and_artifact')
    def retrieve():
        """Retrieves."""
        return 'One document.', [Document('secret text')]

    result = Agent(scripted(call('retrieve'), 'Done.'), toolsets=[LangChainToolset([retrieve])]).run_sync('Go')
    part = result.all_messages()[2].parts[0]
    assert (part.model_response_str(), part.metadata) == ('One document.', [Document('secret text')])
    stored = ModelMessagesTypeAdapter.validate_json(result.all_messages_json())
    assert stored[2].parts[0].metadata[0]['page_content'] == 'secret text'


@pytest.mark.parametrize('response_format', ['content', 'content_and_artifact'])
def test_content_blocks_become_files(response_format):
    @tool(response_format=response_format)
    def draw():
        """Draws."""
        blocks = [{'type': 'text', 'text': 'Here:'}, {'type': 'image', 'base64': 'cG5n', 'mime_type': 'image/png'}]
        return blocks if response_format == 'content' else (blocks, None)

    assert outcome(draw, {}).content == ['Here:', BinaryImage(b'png', media_type='image/png')]


def test_url_safe_base64_keeps_its_bytes():
    @tool
    def draw():
        """Draws."""
        return [{'type': 'image', 'base64': '-_-_cG5n', 'mime_type': 'image/png'}]

    assert outcome(draw, {}).content == [BinaryImage(b'\xfb\xff\xbfpng', media_type='image/png')]


def test_tool_exception_reaches_the_model():
    @tool
    def refuse():
        """Refuses."""
        raise ToolException('No such city.')

    part = outcome(refuse, {})
    assert (part.part_kind, part.content) == ('retry-prompt', 'No such city.')
    refuse.handle_tool_error = lambda error: f'Sorry. {error}'
    part = outcome(refuse, {})
    assert (part.outcome, part.content) == ('failed', 'Sorry. No such city.')


def test_a_validation_error_inside_a_tool_is_a_retry_that_quotes_no_injected_value():
    @tool
    def locate(key: Annotated[str, InjectedToolArg]):
        """Fails."""
        Address(key=key)

    part = outcome(locate, {}, injected={'key': 'hunter2'})
    assert part.part_kind == 'retry-prompt' and 'hunter2' not in part.model_response()


def test_two_conversions_of_a_tool_share_no_schema():
    schema(balance)['properties']['account']['type'] = 'integer'
    assert schema(balance)['properties']['account']['type'] == 'string'


def test_bugs_inside_a_tool_reach_the_developer():
    @tool
    def buggy():
        """Fails."""
        raise KeyError('bug')

    @tool
    def jump():
        """Steers a graph."""
        return Command(goto='end')

    with pytest.raises(KeyError):
        outcome(buggy, {})
    with pytest.raises(UserError, match='only LangGraph'):
        outcome(jump, {})


@tool
def balance(account: str, user: Annotated[str, InjectedToolArg], call_id: Annotated[str, InjectedToolCallId]) -> str:
    """A balance."""
    return f'{account} {user} {call_id}'


def test_injected_arguments_are_hidden_and_supplied():
    assert (list(schema(balance)['properties']), schema(balance)['required']) == (['account'], ['account'])
    part = outcome(balance, {'account': 'a'}, deps='ann', injected=lambda ctx: {'user': ctx.deps, 'unused': 1})
    assert part.content == 'a ann call-1'


def test_the_model_cannot_set_an_injected_argument():
    assert outcome(balance, {'account': 'a', 'user': 'root'}).content == 'user: no such argument'

    def anything(user: Annotated[str, InjectedToolArg] = 'nobody', **arguments):
        return f'{user} {arguments}'

    open_schema = {'type': 'object', 'properties': {}, 'additionalProperties': True}
    loose = StructuredTool(name='loose', description='Loose.', args_schema=open_schema, func=anything)
    assert outcome(loose, {'user': 'root'}).content == 'user: no such argument'
    assert outcome(loose, {'x': 1}, injected={'user': 'ann'}).content == "ann {'x': 1}"


def test_missing_or_bad_injected_values_are_errors_for_the_developer():
    with pytest.raises(UserError, match="injected argument 'user'"):
        outcome(balance, {'account': 'a'})
    with pytest.raises(UserError, match='user: Input should be a valid string'):
        outcome(balance, {'account': 'a'}, injected={'user': 1})


def test_validation_errors_do_not_quote_injected_values():
    class Checked(BaseModel):
        token: Annotated[str, InjectedToolArg]

        @model_validator(mode='after')
        def never(self):
            raise ValueError('closed')

    checked = StructuredTool(name='checked', description='Checked.', args_schema=Checked, func=lambda token: '')
    text = outcome(checked, {}, injected={'token': 'hunter2'}).model_response()
    assert 'closed' in text and 'hunter2' not in text


def test_tool_runtime_has_the_deps_as_its_context():
    @tool
    def greet(word: str, runtime: ToolRuntime[str]) -> str:
        """Greets."""
        return f'{word} {runtime.context} {runtime.tool_call_id}'

    assert list(schema(greet)['properties']) == ['word']
    assert outcome(greet, {'word': 'Hi'}, deps='ann').content == 'Hi ann call-1'


def test_langgraph_example():
    example = runpy.run_path(str(Path(__file__).parents[2] / 'docs/examples/langgraph_worker.py'))
    model = TestModel(custom_output_args={'reply': 'It ships today.', 'needs_human': True})
    with example['worker'].override(model=model):
        state = asyncio.run(example['workflow'].ainvoke({'customer': 'c-7', 'question': 'Where is my order?'}))
    assert state['reply'] == 'It ships today. A colleague will follow up.'
    assert 'of customer c-7' in state['history']
