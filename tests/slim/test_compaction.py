import pytest

from pydantic_ai import Agent, BinaryContent, DeferredToolRequests, UsageLimits, UserError
from pydantic_ai.capabilities import AbstractCapability, Compaction
from pydantic_ai.exceptions import UnexpectedModelBehavior, UsageLimitExceeded
from pydantic_ai.history import sendable
from pydantic_ai.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.usage import RequestUsage
from tests.support import call, parts, scripted


def fetch(page: int) -> str:
    return f'<page {page}> ' + 'word ' * 100


def summariser():
    return scripted(*(f'Summary {number}.' for number in range(100)))


def record(model, request=0):
    return model.seen[request][0][0].parts[0].content


def chat_history(turns, tokens=0):
    return [
        message
        for turn in range(turns)
        for message in (
            ModelRequest([UserPromptPart(f'<question {turn}> ' + 'word ' * 80)]),
            ModelResponse([TextPart(f'<answer {turn}>')], usage=RequestUsage(input_tokens=tokens)),
        )
    ]


def test_a_short_conversation_is_left_alone():
    model = scripted('Hi')
    Agent(model, capabilities=[Compaction()]).run_sync('Hi', message_history=chat_history(5))
    assert [len(messages) for messages, _ in model.seen] == [11]


@pytest.mark.parametrize('keep', [0, 0.2, 0.5])
@pytest.mark.parametrize('parallel', [1, 3])
def test_a_long_run_keeps_its_task_and_every_call_with_its_result(keep, parallel):
    model = scripted(
        *([call('fetch', page=step * parallel + n) for n in range(parallel)] for step in range(20)), 'Done.'
    )
    writer = summariser()
    compaction = Compaction(1500, keep=keep, model=writer)
    agent = Agent(model, system_prompt='Be kind.', instructions='Be brief.', tools=[fetch], capabilities=[compaction])
    result = agent.run_sync('The task', usage_limits=UsageLimits(request_limit=None))
    for messages, _ in model.seen:
        assert sendable(messages) is messages and len(messages) < 40
        assert [part.content for part in messages[0].parts[:2]] == ['Be kind.', 'The task']
        assert len(messages[0].parts) <= 3 and messages[-1].instructions == 'Be brief.'
        assert all(part.outcome == 'success' for part in parts(messages, 'tool-return'))
    summarised = ''.join(record(writer, n) for n in range(len(writer.seen)))
    kept = ''.join(part.content for part in parts(result.all_messages(), 'tool-return'))
    assert all((summarised + kept).count(f'<page {page}>') == 1 for page in range(20 * parallel))
    assert result.all_messages()[0].parts[-1].content.endswith(f'Summary {len(writer.seen) - 1}.')
    assert len(result.new_messages()) == 42 and result.usage.requests == 21 + len(writer.seen)


def test_the_providers_count_sets_it_off_and_the_runs_model_summarises():
    model, history = scripted('The summary.', 'Hi'), chat_history(30, tokens=9000)
    Agent(model, tools=[fetch], capabilities=[Compaction(10_000)]).run_sync('Next', message_history=history)
    assert '<question 0>' in record(model) and not model.seen[0][1].function_tools
    assert model.seen[1][0][0].parts[0].content.endswith('The summary.') and len(history) == 60


def test_a_history_far_over_the_limit_is_read_in_pieces():
    writer, model = summariser(), scripted('Hi')
    agent = Agent(model, capabilities=[Compaction(1000, model=writer, instructions='Be terse.')])
    agent.run_sync('Next', message_history=chat_history(50, tokens=10))
    assert len(writer.seen) > 5 and all(len(record(writer, n)) < 3200 for n in range(len(writer.seen)))
    assert 'Summary 0.' in record(writer, 1) and writer.seen[0][0][0].instructions == 'Be terse.'
    assert parts(model.seen[0][0], 'user-prompt')[-1].content == 'Next'


def test_files_are_counted_and_named_but_not_sent_again():
    image, writer = BinaryContent(b'\x89PNG', media_type='image/png'), summariser()
    history = [ModelRequest([UserPromptPart(['Look', image])]), ModelResponse([TextPart('A cat. ' * 200)])]
    Agent(scripted('Hi'), capabilities=[Compaction(1500, model=writer)]).run_sync('Next', message_history=history)
    assert f'Look\n(file {image.identifier})' in record(writer)


def test_one_huge_prompt_is_not_summarised():
    model = scripted('Hi')
    assert Agent(model, capabilities=[Compaction(100)]).run_sync('word ' * 1000).output == 'Hi'


def test_a_pause_after_compaction_resumes():
    model, history = scripted(call('risky'), 'Done.'), chat_history(12)
    agent = Agent(model, output_type=[str, DeferredToolRequests], capabilities=[Compaction(1000, model=summariser())])
    agent.tool_plain(lambda: 'ran', name='risky', requires_approval=True)
    paused = agent.run_sync('Go', message_history=history)
    answers = paused.output.build_results(approve_all=True)
    result = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers)
    assert len(paused.all_messages()) < 10 and parts(result.all_messages(), 'tool-return')[0].content == 'ran'


@pytest.mark.parametrize('text, reason', [(' ', 'stop'), ('Half a', 'length')])
def test_a_bad_summary_loses_nothing(text, reason):
    writer = FunctionModel(lambda messages, info: ModelResponse([TextPart(text)], finish_reason=reason))
    agent = Agent(scripted(), capabilities=[Compaction(1000, model=writer)])
    with pytest.raises(UnexpectedModelBehavior, match='empty or cut short') as caught:
        agent.run_sync('Next', message_history=chat_history(12))
    assert len(caught.value.messages) == 25


def test_summaries_are_held_to_the_limits():
    writer = summariser()
    agent = Agent(scripted(), capabilities=[Compaction(1000, model=writer)])
    with pytest.raises(UsageLimitExceeded):
        agent.run_sync('Next', message_history=chat_history(50), usage_limits=UsageLimits(request_limit=2))
    assert len(writer.seen) == 2


@pytest.mark.parametrize('options', [{'context_window': 0}, {'threshold': 80}, {'keep': 0.9}])
def test_bad_options(options):
    with pytest.raises(UserError, match='Compaction needs'):
        Compaction(**options)


def said(messages):
    return [part.content for message in messages for part in message.parts]


@pytest.mark.parametrize('keep', [0, 0.1, 0.15, 0.2, 0.3])
def test_a_full_record_gives_the_same_requests_as_the_shortened_history(keep):
    def requests(full):
        model, history = scripted(*(f'<answer {turn}> ' + 'word ' * 60 for turn in range(20))), []
        agent = Agent(model, capabilities=[Compaction(1500, keep=keep, model=summariser())])
        for turn in range(20):
            result = agent.run_sync(f'<question {turn}> ' + 'word ' * 60, message_history=history)
            history = [*history, *result.new_messages()] if full else result.all_messages()
        return [said(messages) for messages, _ in model.seen]

    assert requests(full=True) == requests(full=False)


def test_messages_put_before_a_shortened_history_stay():
    model = scripted('One', 'Two')
    agent = Agent(model, capabilities=[Compaction(1500, model=summariser())])
    shortened = agent.run_sync('Go', message_history=chat_history(15)).all_messages()
    examples = [ModelRequest([UserPromptPart('Example')]), ModelResponse([TextPart('Reply')])] * 2
    agent.run_sync('More', message_history=[*examples, *shortened])
    assert said(model.seen[1][0])[:4] == said(examples)


def test_a_summary_is_requested_like_the_runs_own_requests():
    through = scripted('Summary.', 'Summary.', 'Done.')

    class Redirect(AbstractCapability):  # as durable runs, rate limits and tracing do
        def wrap_model(self, ctx, model):
            return through

    agent = Agent(scripted(), capabilities=[Compaction(2000, threshold=0.7), Redirect()])
    settings = {'extra_headers': {'x-tenant': 'ann'}, 'max_tokens': 5}
    assert agent.run_sync('Go', message_history=chat_history(14), model_settings=settings).output
    assert through.seen[0][1].model_settings == {'extra_headers': {'x-tenant': 'ann'}}
