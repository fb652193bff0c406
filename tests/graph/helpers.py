import inspect
from itertools import pairwise


def step(g, name, function=lambda value: value, **options):
    """A step that applies a sync or async function to its inputs."""

    async def call(ctx):
        result = function(ctx.inputs)
        return await result if inspect.isawaitable(result) else result

    return g.step(call, node_id=name, **options)


def chain(g, *nodes):
    for source, destination in pairwise(nodes):
        g.add_edge(source, destination)


def through(g, *nodes):
    """The graph that goes from the start through the nodes to the end."""
    chain(g, g.start_node, *nodes, g.end_node)
    return g.build()
