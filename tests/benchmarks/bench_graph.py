"""The cost of the graph runner itself: the steps do no work."""

from dataclasses import dataclass
from itertools import pairwise


async def increment(ctx):
    return ctx.inputs + 1


def line(length):
    from pydantic_graph import GraphBuilder

    g = GraphBuilder(input_type=int, output_type=int)
    steps = [g.step(increment, node_id=f's{number}') for number in range(length)]
    for source, destination in pairwise([g.start_node, *steps, g.end_node]):
        g.add_edge(source, destination)
    return g.build()


async def short_runs(scale):
    graph = line(3)

    async def job():
        for _ in range(20 * scale):
            assert await graph.run(inputs=0) == 3

    yield job


async def decision_loop(scale):
    from pydantic_graph import GraphBuilder

    g, rounds = GraphBuilder(input_type=int, output_type=int), 100 * scale
    step = g.step(increment)
    again = g.decision().branch(g.match(int, matches=lambda n: n < rounds).to(step)).branch(g.match(int).to(g.end_node))
    g.add(g.edge_from(g.start_node).to(step), g.edge_from(step).to(again))
    graph = g.build()

    async def job():
        assert await graph.run(inputs=0) == rounds

    yield job


async def node_loop(scale):
    from pydantic_graph import BaseNode, End, GraphBuilder

    @dataclass
    class Count(BaseNode[None, None, int]):
        left: int

        async def run(self, ctx) -> 'Count | End[int]':
            return Count(self.left - 1) if self.left else End(0)

    g = GraphBuilder(input_type=Count, output_type=int)
    g.add(g.node(Count), g.edge_from(g.start_node).to(Count))
    graph = g.build()

    async def job():
        assert await graph.run(inputs=Count(100 * scale)) == 0

    yield job


async def map_and_join(scale):
    from pydantic_graph import GraphBuilder, reduce_sum

    g = GraphBuilder(input_type=list[int], output_type=int)
    step, total = g.step(increment), g.join(reduce_sum, initial=0)
    g.add(g.edge_from(g.start_node).map().to(step), g.edge_from(step).to(total), g.edge_from(total).to(g.end_node))
    graph = g.build()

    async def job():
        assert await graph.run(inputs=[0] * (100 * scale)) == 100 * scale

    yield job


async def build_and_render(scale):
    async def job():
        assert line(20 * scale).render().count('-->') == 20 * scale + 1

    yield job


async def snapshot_and_resume(scale):
    graph = line(10 * scale)

    async def job():
        async with graph.iter(inputs=0) as run:
            snapshots = [run.snapshot() async for _ in run]
        assert await graph.run(snapshot=snapshots[0]) == 10 * scale

    yield job


WORKLOADS = {
    'graph_short_runs': short_runs,
    'graph_decision_loop': decision_loop,
    'graph_node_loop': node_loop,
    'graph_map_and_join': map_and_join,
    'graph_build_and_render': build_and_render,
    'graph_snapshot_and_resume': snapshot_and_resume,
}
