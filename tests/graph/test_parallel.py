import asyncio
import operator
import random

import pytest

from pydantic_graph import (
    GraphBuilder,
    GraphRuntimeError,
    ReduceFirstValue,
    reduce_dict_update,
    reduce_list_append,
    reduce_list_extend,
    reduce_null,
    reduce_sum,
)
from tests.graph.helpers import chain, step


def mapped(function, reducer=reduce_list_append, initial=[]):  # noqa: B006
    g = GraphBuilder()
    work = step(g, 'work', function)
    g.add_mapping_edge(g.start_node, work)
    chain(g, work, g.join(reducer, initial=initial), g.end_node)
    return g.build()


async def test_branches_run_at_the_same_time():
    arrived, everyone = [], asyncio.Event()

    async def meet(n):
        arrived.append(n)
        if len(arrived) == 50:
            everyone.set()
        await everyone.wait()
        return n

    assert sorted(await asyncio.wait_for(mapped(meet).run(inputs=range(50)), 30)) == list(range(50))


@pytest.mark.parametrize(
    ('reducer', 'initial', 'items', 'expected'),
    [
        (reduce_list_append, [], [1, 2], [1, 2]),
        (reduce_list_append, [], [], []),
        (reduce_list_extend, [0], [[1], [2, 3]], [0, 1, 2, 3]),
        (reduce_dict_update, {}, [{'a': 1}, {'b': 2}], {'a': 1, 'b': 2}),
        (reduce_sum, 1, [2, 3], 6),
        (reduce_null, None, [1], None),
        (max, 0, [2, 5, 3], 5),
        (operator.mul, 1, [2, 5], 10),
        (lambda ctx, total, n: total + n * ctx.deps, 0, [1, 2], 30),
    ],
)
async def test_reducers_start_afresh_in_every_run(reducer, initial, items, expected):
    graph = mapped(lambda item: item, reducer, initial)
    assert [await graph.run(inputs=items, deps=10) for _ in range(2)] == [expected, expected]


async def test_a_map_needs_an_iterable():
    with pytest.raises(GraphRuntimeError, match='needs an iterable, but got 3'):
        await mapped(str).run(inputs=3)


class Sleepers:
    """Items 'slow' wait for ever; others are returned, or raised."""

    def __init__(self):
        self.cleaned, self.asleep = 0, asyncio.Event()

    async def __call__(self, item):
        if item != 'slow':
            if isinstance(item, BaseException):
                raise item
            return item
        try:
            self.asleep.set()
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            self.cleaned += 1


async def test_the_first_value_cancels_its_siblings():
    work = Sleepers()
    assert await mapped(work, ReduceFirstValue(), None).run(inputs=['slow', 'a', 'b', 'slow']) == 'a'
    assert work.cleaned == 2


@pytest.mark.parametrize('error', [KeyError, asyncio.CancelledError])
async def test_an_error_is_raised_as_it_is_after_the_siblings_have_cleaned_up(error):
    work = Sleepers()
    with pytest.raises(error):
        await mapped(work).run(inputs=['slow', error(), 'slow'])
    assert work.cleaned == 2


async def test_cancelling_a_run_cancels_its_branches():
    work = Sleepers()
    running = asyncio.create_task(mapped(work).run(inputs=['slow'] * 3))
    await work.asleep.wait()
    running.cancel()
    await asyncio.wait([running])
    assert (running.cancelled(), work.cleaned) == (True, 3)


@pytest.mark.parametrize('spelling', ['to', 'edges', 'broadcast'])
async def test_a_broadcast_gives_every_branch_the_value(spelling):
    g = GraphBuilder()
    a, b, total = step(g, 'a', lambda n: n + 1), step(g, 'b', lambda n: n * 10), g.join(reduce_sum, initial=0)
    start = g.edge_from(g.start_node)
    edges = {
        'to': [start.to(a, b)],
        'edges': [start.to(a), start.to(b), start.to(b)],
        'broadcast': [start.broadcast(lambda path: [path.to(a), path.transform(lambda c: [1, 1]).map().to(b)])],
    }
    g.add(*edges[spelling], g.edge_from(a, b).to(total), g.edge_from(total).to(g.end_node))
    assert await g.build().run(inputs=2) == 23


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        ({}, [6]),
        ({'preferred_parent_fork': 'closest'}, [0, 3, 3]),
        ({'parent_fork_id': 'cells'}, [0, 3, 3]),
    ],
)
async def test_a_join_in_nested_maps_gathers_the_fork_that_it_is_told_to(options, expected):
    g = GraphBuilder()
    inner = g.join(reduce_sum, initial=0, **options)
    g.add(g.edge_from(g.start_node).map().map(fork_id='cells').to(inner))
    chain(g, inner, g.join(reduce_list_append, initial_factory=list), g.end_node)
    assert sorted(await g.build().run(inputs=[[1, 2], [], [3]])) == expected


async def test_a_join_in_one_branch_feeds_the_join_of_all_branches():
    g = GraphBuilder()
    a, b = step(g, 'a'), step(g, 'b', lambda items: asyncio.sleep(0.01, 100))
    inner, outer = g.join(reduce_sum, initial=0), g.join(reduce_list_append, initial=[])
    g.add(g.edge_from(g.start_node).to(a, b), g.edge_from(a).map().to(inner), g.edge_from(inner, b).to(outer))
    g.add_edge(outer, g.end_node)
    graph = g.build()
    assert sorted(await graph.run(inputs=[1, 2])) == [3, 100]
    assert (graph.get_parent_fork(inner.id).fork_id, graph.is_final_join(inner.id)) == ('broadcast', False)


async def test_each_round_of_a_loop_is_joined_by_itself_inside_a_map():
    g = GraphBuilder()
    split, total = step(g, 'split', lambda n: [n, n]), g.join(reduce_sum, initial=0)
    results = g.join(reduce_list_append, initial=[])
    g.add_mapping_edge(g.start_node, split)
    g.add_mapping_edge(split, total)
    again = g.decision().branch(g.match(int, matches=lambda n: n < 10).to(split)).branch(g.match(int).to(results))
    g.add_edge(total, again)
    g.add_edge(results, g.end_node)
    assert sorted(await g.build().run(inputs=[1, 3, 7])) == [12, 14, 16]


async def test_a_stream_is_mapped_while_it_runs():
    g, handled = GraphBuilder(), asyncio.Queue()

    @g.stream
    async def numbers(ctx):
        for n in range(ctx.inputs):
            yield n
            assert await handled.get() == n

    work = step(g, 'work', lambda n: handled.put_nowait(n) or n)
    g.add_edge(g.start_node, numbers)
    g.add_mapping_edge(numbers, work)
    chain(g, work, g.join(reduce_list_append, initial=[]), g.end_node)
    graph = g.build()
    assert await asyncio.wait_for(graph.run(inputs=3), 30) == [0, 1, 2]
    assert await graph.run(inputs=0) == []


async def test_the_first_value_closes_an_endless_stream():
    g, closed = GraphBuilder(), []

    @g.stream(node_id='endless')
    async def ones(ctx):
        try:
            while True:
                yield 1
        finally:
            closed.append(True)

    first = g.join(ReduceFirstValue(), initial=None)
    g.add(g.edge_from(g.start_node).to(ones), g.edge_from(ones).map().to(first), g.edge_from(first).to(g.end_node))
    assert (await g.build().run(), closed) == (1, [True])


def random_block(g, rng, names, depth):
    """Random nested control flow from int to int: its first node, its last node and a function that does the same."""
    kind = rng.choice(['sequence', 'map', 'broadcast', 'decision']) if depth else 'step'
    pauses, added = rng.randrange(4), rng.randrange(5)

    async def add(n):
        for _ in range(pauses):
            await asyncio.sleep(0)
        return n + added

    head = step(g, next(names), add)
    if kind == 'step':
        return head, head, lambda n: n + added
    (a, a_end, f), (b, b_end, h) = (random_block(g, rng, names, depth - 1) for _ in range(2))
    if kind == 'sequence':
        g.add(g.edge_from(head).to(a), g.edge_from(a_end).to(b))
        return head, b_end, lambda n: h(f(n + added))
    if kind == 'decision':
        tail = step(g, next(names))
        g.add_edge(head, g.decision().branch(g.match(int, matches=lambda n: n % 2).to(a)).branch(g.match(int).to(b)))
        g.add(g.edge_from(a_end, b_end).to(tail))
        return head, tail, lambda n: (f if (n + added) % 2 else h)(n + added)
    join = g.join(reduce_sum, initial=1, preferred_parent_fork='closest')
    if kind == 'broadcast':
        g.add(g.edge_from(head).to(a, b), g.edge_from(a_end, b_end).to(join))
        return head, join, lambda n: 1 + f(n + added) + h(n + added)
    items = g.edge_from(head).transform(lambda ctx: list(range(ctx.inputs % 4)))
    g.add(
        items.map(downstream_join_id=rng.choice([join.id, None])).to(a),
        g.edge_from(a_end).to(join),
        g.edge_from(join).to(b),
    )
    return head, b_end, lambda n: h(1 + sum(map(f, range((n + added) % 4))))


@pytest.mark.parametrize('seed', range(60))
async def test_random_graphs_agree_with_plain_code_and_resume_from_any_point(seed):
    g, rng = GraphBuilder(), random.Random(seed)
    first, last, expected = random_block(g, rng, map('s{}'.format, range(1000)), 3)
    g.add(g.edge_from(g.start_node).to(first), g.edge_from(last).to(g.end_node))
    graph = g.build()
    async with graph.iter(inputs=seed) as run:
        snapshots = [run.snapshot(), *[run.snapshot() async for _ in run]]
    assert run.output == expected(seed)
    for snapshot in rng.sample(snapshots, min(len(snapshots), 12)):
        assert await graph.run(snapshot=snapshot) == expected(seed)
