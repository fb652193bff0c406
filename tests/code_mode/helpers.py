from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.code_mode import CodeMode
from pydantic_ai.messages import ModelMessagesTypeAdapter
from tests.support import call, scripted


def coder(code, *tools, mode=None, before=(), after=(), **options):
    """An agent whose model writes the code, and then says that it is done."""
    return Agent(
        scripted(call('run_code', 'c', code=code), 'done'),
        tools=tools,
        capabilities=[*before, mode or CodeMode(), *after],
        output_type=[str, DeferredToolRequests],
        **options,
    )


def reply(result):
    """The part that answered `run_code`."""
    assert result.output == 'done'
    return result.all_messages()[-2].parts[0]


async def outcome(code, *tools, **options):
    """What the model is told of the code."""
    return reply(await coder(code, *tools, **options).run('go')).content


async def resume(agent, paused, **answers):
    """Goes on from the history as a database would hold it."""
    history = ModelMessagesTypeAdapter.validate_json(paused.all_messages_json())
    return await agent.run(message_history=history, deferred_tool_results=paused.output.build_results(**answers))
