"""Code Mode, the stubs that it shows, and traced runs with the real OpenTelemetry SDK."""

from functools import partial
from importlib import import_module

from tests.benchmarks import OURS


def calling(*turns):
    """A model that makes the calls of each turn, and then answers."""
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def respond(messages, info):
        turn = len(messages) // 2
        parts = [ToolCallPart(*turns[turn])] if turn < len(turns) else [TextPart('done')]
        return ModelResponse(parts, usage=RequestUsage(input_tokens=9, output_tokens=3))

    return FunctionModel(respond)


async def double(n: int) -> int:
    """Double a number."""
    return n * 2


async def run_code(template, scale):
    from pydantic_ai import Agent

    CodeMode = import_module('pydantic_ai.code_mode' if OURS else 'pydantic_ai_harness').CodeMode

    count = 50 * scale
    model = calling(('run_code', {'code': template.format(count=count)}))
    agent = Agent(model, tools=[double], capabilities=[CodeMode()])

    async def job():
        assert (await agent.run('go')).all_messages()[2].parts[0].content == count * (count - 1)

    yield job


async def stubs(scale):
    from pydantic_ai.function_signature import FunctionSignature

    address = {'type': 'object', 'properties': {f'line{n}': {'type': 'string'} for n in range(8)}}
    field = {
        'anyOf': [{'type': 'array', 'items': {'$ref': '#/$defs/Address'}}, {'type': 'null'}],
        'description': 'Where',
    }
    schema = {'type': 'object', 'properties': {f'p{n}': dict(field) for n in range(6)}, '$defs': {'Address': address}}

    async def job():
        found = [FunctionSignature.from_schema(name=f'tool{n}', parameters_schema=schema) for n in range(20 * scale)]
        conflicts = FunctionSignature.get_conflicting_type_names(found)
        assert len(FunctionSignature.render_type_definitions(found, conflicts)) == 1
        assert all('list[Address] | None' in one.render('...', conflicting_type_names=conflicts) for one in found)

    yield job


async def traced(content, scale):
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    from pydantic_ai import Agent
    from pydantic_ai.capabilities import Instrumentation
    from pydantic_ai.models.instrumented import InstrumentationSettings

    exporter, provider, meters = InMemorySpanExporter(), TracerProvider(), MeterProvider([InMemoryMetricReader()])
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    settings = InstrumentationSettings(tracer_provider=provider, meter_provider=meters, include_content=content)
    turns = [('double', {'n': n}) for n in range(3 * scale)]
    agent = Agent(calling(*turns), name='bench', tools=[double], capabilities=[Instrumentation(settings)])

    async def job():
        exporter.clear()
        await agent.run('go')
        assert len(exporter.get_finished_spans()) == 2 * len(turns) + 2

    yield job


WORKLOADS = {
    'code_mode_loop': partial(run_code, 'sum([await double(n=n) for n in range({count})])'),
    'code_mode_gather': partial(
        run_code, 'import asyncio\nsum(await asyncio.gather(*[double(n=n) for n in range({count})]))'
    ),
    'function_stubs': stubs,
    'traced_run': partial(traced, False),
    'traced_run_with_content': partial(traced, True),
}
