"""The packages in the combinations that applications use."""

import re

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from pydantic_ai import Agent, ModelMessagesTypeAdapter
from pydantic_ai.batch import Batch
from pydantic_ai.capabilities import Compaction, Instrumentation, NativeTool, WebSearch
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.recorded import RecordedModel, RecordingNotFound
from pydantic_ai.native_tools import CodeExecutionTool
from pydantic_ai.persistence import ConversationStore, StepPersistence
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.ui import Approvals
from pydantic_deep import DeepAgentDeps, DirectoryWorkspace, create_deep_agent
from tests.support import API_KEY, Reply, Server, call, chat, parts, scripted
from tests.ui.support import error, message, post, text, tool_parts

DELEGATE = {'subagent_type': 'general-purpose', 'description': 'Do it.'}


@pytest.fixture
def code_mode():
    pytest.importorskip('pydantic_monty')
    from pydantic_ai.code_mode import CodeMode

    return CodeMode


@pytest.fixture
def store(tmp_path):
    store = ConversationStore(tmp_path / 'chats.db')
    yield store
    store.close()


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / 'work').mkdir()
    return DirectoryWorkspace(tmp_path / 'work')


@pytest.fixture
def tracing():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    return Instrumentation(InstrumentationSettings(tracer_provider=provider)), exporter.get_finished_spans


def results(messages):
    return [part.content for part in parts(messages, 'tool-return')]


def saved_as(messages):
    return re.search(r'saved as (\S+)\. ', results(messages)[0])[1]


def lineage(span, spans):
    """The names from the root span down to this one."""
    by_id = {other.context.span_id: other for other in spans}
    return [*lineage(by_id[span.parent.span_id], spans), span.name] if span.parent else [span.name]


async def rows() -> list[int]:
    return list(range(30_000))


async def test_code_gets_a_huge_result_whole(code_mode):
    model, deps = scripted(call('run_code', code='sum(await rows())'), 'Done.'), DeepAgentDeps()
    result = await create_deep_agent(model, tools=[rows], capabilities=[code_mode()]).run('Go', deps=deps)
    assert (results(result.all_messages()), deps.files) == ([sum(range(30_000))], {})


async def test_code_reads_a_result_that_was_spilled(code_mode):
    agent = create_deep_agent(tools=[rows], capabilities=[code_mode(tools=['grep'])])
    deps = DeepAgentDeps()
    history = (await agent.run('Count', model=scripted(call('rows'), 'Many.'), deps=deps)).all_messages()
    model = scripted(call('run_code', code=f"await grep(pattern='29999', path='{saved_as(history)}')"), 'Found.')
    result = await agent.run('Search', message_history=history, model=model, deps=deps)
    assert results(result.new_messages()) == [f'{saved_as(history)}:30001: 29999']


async def test_an_approval_in_the_code_of_a_sub_agent_that_code_started(code_mode):
    model = scripted(
        call('run_code', code=f'await task(**{DELEGATE})'),
        call('run_code', code="await write_file(path='/a', content='1')"),
        'Written.',
        'Done.',
    )
    agent, deps = (
        create_deep_agent(model, capabilities=[code_mode()], interrupt_on={'write_file': True}),
        DeepAgentDeps(),
    )
    paused = await agent.run('Go', deps=deps)
    assert ([asked.tool_name for asked in paused.output.approvals], deps.files) == (['write_file'], {})
    history = ModelMessagesTypeAdapter.validate_json(paused.all_messages_json())
    answers = paused.output.build_results(approve_all=True)
    result = await agent.run(message_history=history, deferred_tool_results=answers, deps=deps)
    assert (results(result.all_messages()), deps.files) == (['Written.'], {'/a': '1'})


async def test_a_sub_agent_adds_no_conversation_to_the_store(store):
    model = scripted(call('task', **DELEGATE), 'Did it.', 'Done.')
    agent = create_deep_agent(model, capabilities=[StepPersistence(store)])
    await agent.run('Go', conversation_id='chat', deps=DeepAgentDeps())
    assert [conversation.id for conversation in await store.list_conversations()] == ['chat']


async def test_a_spilled_result_of_a_stored_conversation_outlives_the_deps(store):
    agent = create_deep_agent(tools=[rows], capabilities=[StepPersistence(store)])
    first = await agent.run(
        'Count', conversation_id='chat', model=scripted(call('rows'), 'Many.'), deps=DeepAgentDeps()
    )
    path = saved_as(first.all_messages())
    model = scripted(call('grep', pattern='29999', path=path), 'Found.')
    await agent.run('Search', conversation_id='chat', model=model, deps=DeepAgentDeps())
    notice, found = results(model.seen[-1][0])
    assert len(notice) < 3000 and found == f'{path}:30001: 29999'


@pytest.mark.parametrize('stored', [False, True])
async def test_a_browser_approves_a_sub_agents_call_after_a_restart(tmp_path, workspace, stored):
    async def request(replies, *messages):
        store = ConversationStore(tmp_path / 'chats.db')
        capabilities = [StepPersistence(store)] * stored
        agent = create_deep_agent(
            scripted(*replies), workspace=workspace, capabilities=capabilities, interrupt_on={'write_file': True}
        )
        approvals = Approvals('sixteen bytes or more', store)
        chunks = await post(agent, 'Go', *messages, approvals=approvals, run={'deps': DeepAgentDeps()})
        store.close()
        return chunks

    asked = await request([call('task', **DELEGATE), call('write_file', path='/a', content='1')])
    assert not (tmp_path / 'work/a').exists()
    approving = message('assistant', *tool_parts(asked))
    assert text(await request(['Written.', 'Done.'], approving)) == 'Done.'
    assert (tmp_path / 'work/a').read_text() == '1'
    assert 'already used' in error(await request([], approving))


async def test_a_sub_agents_spans_are_there_once(code_mode, tracing):
    instrumentation, spans = tracing
    model = scripted(call('run_code', code=f'await task(**{DELEGATE})'), 'Did it.', 'Done.')
    agent = create_deep_agent(model, name='main', capabilities=[instrumentation, code_mode()])
    await agent.run('Go', deps=DeepAgentDeps())
    assert len(spans()) == 7
    assert max((lineage(span, spans()) for span in spans()), key=len)[:-1] == [
        'invoke_agent main',
        'execute_tool run_code',
        'execute_tool task',
        'invoke_agent general-purpose',
    ]


async def test_an_mcp_tool_in_a_sub_agents_code_waits_for_approval_in_a_store(code_mode, store):
    from mcp.server import MCPServer

    from pydantic_ai.mcp import MCPToolset

    tracker, closed = MCPServer('tracker', log_level=None), []

    @tracker.tool(name='issues.close')
    def close(number: int) -> int:
        closed.append(number)
        return number

    model = scripted(
        call('task', **DELEGATE), call('run_code', code='await issues_close(number=7) + 1'), 'Ok.', 'Done.'
    )
    agent = create_deep_agent(
        model,
        toolsets=[MCPToolset(tracker)],
        capabilities=[StepPersistence(store), code_mode(tools=['issues_close'])],
        interrupt_on={'issues_close': True},
    )
    paused = await agent.run('Go', conversation_id='chat', deps=DeepAgentDeps())
    assert closed == []
    answers = paused.output.build_results(approve_all=True)
    result = await agent.run(conversation_id='chat', deferred_tool_results=answers, deps=DeepAgentDeps())
    assert (result.output, closed, results(model.seen[2][0])) == ('Done.', [7], [8])


async def test_a_stored_conversation_is_not_summarised_anew_for_each_turn(store):
    async def summaries(*capabilities):
        summariser, history = scripted(*[f'Summary {number}.' for number in range(100)]), None
        compaction = Compaction(2000, model=summariser)
        agent = create_deep_agent(scripted(*['Yes.'] * 30), capabilities=capabilities, compaction=compaction)
        for _ in range(30):
            result = await agent.run('Tell me more. ' * 50, conversation_id='chat', message_history=history)
            history = None if capabilities else result.all_messages()
        return len(summariser.seen)

    assert await summaries(StepPersistence(store)) == await summaries() > 0
    assert len(await store.load('chat')) == 60


async def test_a_compaction_among_the_capabilities_replaces_the_default():
    model = scripted('Done.')
    history = (await Agent(scripted('word ' * 100_000)).run('Talk')).all_messages()
    agent = create_deep_agent(model, capabilities=[Compaction(1_000_000)])
    await agent.run('Go', message_history=history, deps=DeepAgentDeps())
    assert len(model.seen[0][0]) == 3


async def test_a_compacted_run_pauses_and_resumes_through_a_browser_and_a_store(store):
    async def page() -> str:
        return 'word ' * 400

    model = scripted(*[call('page') for _ in range(6)], call('write_file', path='/a', content='1'), 'Done.')
    summariser, deps = scripted(*['A summary.'] * 20), DeepAgentDeps()
    agent = create_deep_agent(
        model,
        tools=[page],
        capabilities=[StepPersistence(store)],
        compaction=Compaction(2000, model=summariser),
        interrupt_on={'write_file': True},
    )
    approving = message('assistant', *tool_parts(await post(agent, 'Go', run={'deps': deps})))
    assert text(await post(agent, 'Go', approving, run={'deps': deps})) == 'Done.'
    assert summariser.seen and deps.files == {'/a': '1'}
    assert len(results(await store.load('chat-1'))) == 7


async def test_a_batch_is_recorded_and_replayed(server, tmp_path):
    server.play(lambda request: chat(request.body['messages'][-1]['content'].upper())(request))
    words = [f'word {number}' for number in range(20)]

    async def run(mode, items, **options):
        return await Batch(
            Agent(RecordedModel(server.chat_model(), tmp_path / 'tape', mode=mode)), items, **options
        ).run()

    await run('auto', words)
    *replayed, missed = await run('replay', [*words, 'new'], checkpoint=tmp_path / 'job')
    assert [result.output for result in replayed] == [word.upper() for word in words]
    assert isinstance(missed.error, RecordingNotFound) and len(server.requests) == 20
    resumed = await run('auto', [*words, 'new'], checkpoint=tmp_path / 'job')
    assert (resumed[-1].output, len(server.requests)) == ('NEW', 21)


async def test_a_deep_agent_with_code_mode_is_replayed(code_mode, tmp_path):
    model = scripted(
        call('run_code', code=f'await task(**{DELEGATE})'),
        call('run_code', code="await write_file(path='/a', content='1')"),
        'Written.',
        'Done.',
    )
    for mode in 'record', 'replay':
        agent, deps = (
            create_deep_agent(RecordedModel(model, tmp_path, mode=mode), capabilities=[code_mode()]),
            DeepAgentDeps(),
        )
        assert ((await agent.run('Go', deps=deps)).output, deps.files) == ('Done.', {'/a': '1'})


async def test_a_batch_of_deep_agents_resumes(tmp_path):
    def batch(*replies):
        agent = create_deep_agent(scripted(*replies))
        options = {'item_options': lambda item: {'deps': DeepAgentDeps()}, 'checkpoint': tmp_path / 'job'}
        return Batch(agent, ['Go'], **options).run()

    (failed,) = await batch(call('task', **DELEGATE), call('ls'), ConnectionError())
    (resumed,) = await batch('Listed.', 'Done.')
    assert isinstance(failed.error, ConnectionError)
    assert (resumed.output, results(resumed.messages)) == ('Done.', ['Listed.'])


@pytest.fixture
def failing_claude():
    with Server() as claude:
        claude.play(Reply({'error': {'message': 'No credit.'}}, status=400))
        yield (
            claude,
            AnthropicModel('claude-sonnet-5', provider=AnthropicProvider(base_url=claude.url, api_key=API_KEY)),
        )


@pytest.mark.parametrize('recorded', [False, True])
async def test_each_fallback_model_gets_the_native_tool_or_its_stand_in(failing_claude, server, recorded, tmp_path):
    def search(query: str) -> str:
        return 'High at noon.'

    claude, first = failing_claude
    model = FallbackModel(first, server.play(chat(call('search', query='tides')), chat('Noon.')).chat_model())
    agent = Agent(RecordedModel(model, tmp_path) if recorded else model, capabilities=[WebSearch(local=search)])
    assert results((await agent.run('Tides?')).all_messages()) == ['High at noon.']
    assert [tool['name'] for tool in claude.sent['tools']] == ['web_search']
    assert [tool['function']['name'] for tool in server.sent['tools']] == ['search']


async def test_an_optional_native_tool_is_left_out_for_the_fallback(failing_claude, server):
    claude, first = failing_claude
    model = FallbackModel(first, server.play(chat('Four.')).chat_model())
    result = await Agent(model, capabilities=[NativeTool(CodeExecutionTool(optional=True))]).run('2 + 2?')
    assert (result.output, claude.sent['tools'][0]['name'], 'tools' in server.sent) == (
        'Four.',
        'code_execution',
        False,
    )
