"""Traces an agent that asks another, and prints the spans as a tree."""

from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from pydantic_ai import Agent
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings

exporter = InMemorySpanExporter()  # in production, an OTLP exporter behind a BatchSpanProcessor
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))

researcher = Agent('test', name='researcher')
writer = Agent('test', name='writer', capabilities=[Instrumentation(InstrumentationSettings(tracer_provider=provider))])


@writer.tool_plain
async def research(topic: str) -> str:
    """Find out about a topic."""
    return (await researcher.run(topic)).output


def show(parent: int | None = None, depth: int = 0) -> None:
    for span in exporter.get_finished_spans():
        if (span.parent and span.parent.span_id) == parent:
            print('  ' * depth + span.name)
            show(span.context.span_id, depth + 1)


if __name__ == '__main__':
    writer.run_sync('Write about tides.')
    show()
