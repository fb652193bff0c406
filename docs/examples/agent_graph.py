"""A graph of agents: drafts in parallel, then a review that may send them back.

Usage: `python agent_graph.py [MODEL]`.
"""

import sys
from dataclasses import dataclass, field

from pydantic import BaseModel

from pydantic_ai import Agent, RunUsage
from pydantic_graph import GraphBuilder, StepContext, reduce_dict_update

MODEL = sys.argv[1] if len(sys.argv) > 1 else 'local:default'
MAX_ROUNDS = 2


class Review(BaseModel):
    approved: bool


@dataclass
class Progress:
    rounds: int = 0
    usage: RunUsage = field(default_factory=RunUsage)


writer = Agent(MODEL, instructions='Write one short slogan for the product.', model_settings={'max_tokens': 60})
reviewer = Agent(MODEL, output_type=Review, instructions='Approve the slogans if each suits its product.')
g = GraphBuilder(state_type=Progress, input_type=list[str], output_type=dict[str, str])


@g.step
async def draft(ctx: StepContext[Progress, None, str]) -> dict[str, str]:
    return {ctx.inputs: (await writer.run(ctx.inputs, usage=ctx.state.usage)).output}


@g.step
async def review(ctx: StepContext[Progress, None, dict[str, str]]) -> dict[str, str] | list[str]:
    """Gives the slogans if they will do, and otherwise the products to try again."""
    ctx.state.rounds += 1
    verdict = (await reviewer.run(str(ctx.inputs), usage=ctx.state.usage)).output
    return ctx.inputs if verdict.approved or ctx.state.rounds == MAX_ROUNDS else list(ctx.inputs)


@g.step
async def plan(ctx: StepContext[Progress, None, list[str]]) -> list[str]:
    return sorted(set(ctx.inputs))


slogans = g.join(reduce_dict_update, initial_factory=dict[str, str], node_id='slogans')
g.add(
    g.edge_from(g.start_node).to(plan),
    g.edge_from(plan).map().to(draft),
    g.edge_from(draft).to(slogans),
    g.edge_from(slogans).to(review),
    g.edge_from(review).to(
        g.decision()
        .branch(g.match(dict[str, str]).label('done').to(g.end_node))
        .branch(g.match(list[str]).label('again').to(plan))
    ),
)
campaign = g.build()

if __name__ == '__main__':
    print(campaign.render())
    progress = Progress()
    print(campaign.run_sync(state=progress, inputs=['lamp', 'desk']))
    print(f'{progress.rounds} rounds, {progress.usage.requests} requests')
