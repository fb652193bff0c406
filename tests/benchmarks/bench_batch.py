"""The cost of batches and recordings themselves: the model does no work."""

import itertools
import tempfile
from pathlib import Path


def extractor(wrap=lambda model: model):
    from pydantic import BaseModel

    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    class Invoice(BaseModel):
        vendor: str
        total: float

    async def respond(messages, info):
        return ModelResponse([ToolCallPart(info.output_tools[0].name, {'vendor': 'Acme', 'total': 1})])

    return Agent(wrap(FunctionModel(respond)), output_type=Invoice, instructions='Extract the invoice.')


def documents(count):
    return (f'Invoice {number}. ' + 'One box of nails, as ordered. ' * 60 for number in range(count))


async def extract(agent, count, **options):
    from pydantic_ai.batch import Batch

    batch = Batch(agent, documents(count), progress=False, **options)
    assert sum([result.output.total async for result in batch]) == count
    return batch.totals


async def plain(scale):
    agent = extractor()

    async def job():
        await extract(agent, 100 * scale)

    yield job


async def limited_and_ordered(scale):
    from pydantic_ai.batch import RateLimit

    agent = extractor()

    async def job():
        limit = RateLimit(requests_per_minute=1e9, tokens_per_minute=1e12)
        await extract(agent, 100 * scale, rate_limit=limit, ordered=True)

    yield job


async def checkpointed(scale):
    agent, numbers = extractor(), itertools.count()
    with tempfile.TemporaryDirectory() as folder:

        async def job():
            assert not (await extract(agent, 100 * scale, checkpoint=Path(folder, str(next(numbers))))).restored

        yield job


async def restored(scale):
    agent = extractor()
    with tempfile.TemporaryDirectory() as folder:
        await extract(agent, 100 * scale, checkpoint=Path(folder, 'job'))

        async def job():
            assert (await extract(agent, 100 * scale, checkpoint=Path(folder, 'job'))).restored == 100 * scale

        yield job


async def replayed(scale):
    from pydantic_ai.models.recorded import RecordedModel

    with tempfile.TemporaryDirectory() as folder:
        await extract(extractor(lambda model: RecordedModel(model, folder)), 100 * scale)
        agent = extractor(lambda model: RecordedModel(model, folder, mode='replay'))

        async def job():
            for document in documents(100 * scale):
                assert (await agent.run(document)).output.total == 1

        yield job


WORKLOADS = {
    'batch_plain': plain,
    'batch_limited_and_ordered': limited_and_ordered,
    'batch_checkpointed': checkpointed,
    'batch_restored': restored,
    'recording_replayed': replayed,
}
