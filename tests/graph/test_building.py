import subprocess
import sys
from typing import Annotated

import pytest

from pydantic_graph import (
    BaseNode,
    Edge,
    End,
    GraphBuilder,
    GraphBuildingError,
    GraphSetupError,
    GraphValidationError,
    StepNode,
    reduce_sum,
)
from tests.graph.helpers import chain, step, through


def trap(g):
    spin = step(g, 'spin')
    chain(g, g.start_node, spin, spin)
    g.add_edge(g.start_node, g.end_node)


@pytest.mark.parametrize(
    ('wire', 'message'),
    [
        (lambda g: None, 'no edges from the start'),
        (lambda g: g.add_edge(g.start_node, step(g, 'a')), 'no edges to the end'),
        (lambda g: g.add(g.edge_from(g.start_node).to(step(g, 'a'), g.end_node)), r"no outgoing edges: \['a'\]"),
        (lambda g: g.add(g.edge_from(g.start_node, step(g, 'a')).to(g.end_node)), r"from the start node: \['a'\]"),
        (trap, r"not reachable from these nodes: \['spin'\]"),
    ],
)
def test_validation_names_the_nodes_and_can_be_turned_off(wire, message):
    g = GraphBuilder()
    wire(g)
    with pytest.raises(GraphValidationError, match=message):
        g.build()
    assert '__start__' in g.build(validate_graph_structure=False).nodes


async def generator(ctx):
    yield


@pytest.mark.parametrize(
    ('wire', 'message'),
    [
        (lambda g: through(g, step(g, 'a'), step(g, 'a')), "Two nodes have the id 'a'"),
        (lambda g: through(g, print), 'is not a node'),
        (lambda g: g.add(g.edge_from(g.start_node)), 'missing'),
        (lambda g: g.step(generator), '`stream`'),
        (lambda g: g.join(reduce_sum), 'either `initial`'),
        (lambda g: g.join(asyncio_reducer, initial=0), 'sync function'),
        (lambda g: g.decision().branch(g.match(int)), 'A branch is written'),
        (lambda g: g.match('yes'), 'Cannot match'),
        (lambda g: through(g, g.end_node), 'cannot start at the end'),
        (lambda g: through(g, g.start_node), 'cannot lead to the start'),
        (lambda g: through(g, g.join(reduce_sum, initial=0, parent_fork_id='typo')), "fork 'typo'"),
        (lambda g: g.add_mapping_edge(g.start_node, g.end_node, downstream_join_id='typo'), "No join 'typo'"),
    ],
)
def test_misuse_of_the_builder_is_explained(wire, message):
    g = GraphBuilder()
    with pytest.raises(GraphBuildingError, match=message):
        wire(g)
        g.build()


async def asyncio_reducer(total, value):
    return total


@pytest.mark.parametrize(('hint', 'message'), [(int, 'must list'), ('Missing', 'Missing'), (StepNode, 'Annotated')])
def test_a_node_class_must_say_where_it_leads(hint, message):
    class Vague(BaseNode):
        async def run(self, ctx) -> hint: ...

    g = GraphBuilder()
    g.add_reachable(Vague)
    with pytest.raises(GraphSetupError, match=message):
        g.build()


class Finish(BaseNode):
    async def run(self, ctx) -> Annotated[End[int], Edge(label='done')]:
        return End(1)


def test_the_diagram_shows_every_kind_of_node():
    g = GraphBuilder()
    work, total = step(g, 'work', label='Do the work'), g.join(reduce_sum, initial=0, node_id='total')
    g.add_mapping_edge(g.start_node, work, pre_map_label='all', post_map_label='one')
    chain(g, work, total, g.decision(note='Enough?').branch(g.match(int).label('yes').to(Finish)))
    assert g.build().render(title='Sums', direction='LR').splitlines() == [
        '---',
        'title: Sums',
        '---',
        'stateDiagram-v2',
        '  direction LR',
        '  state map <<fork>>',
        '  work: Do the work',
        '  state total <<join>>',
        '  state decision <<choice>>',
        '  note right of decision',
        '    Enough?',
        '  end note',
        '  Finish',
        '',
        '  [*] --> map: all',
        '  map --> work: one',
        '  work --> total',
        '  total --> decision',
        '  decision --> Finish: yes',
        '  Finish --> [*]: done',
    ]


@pytest.mark.parametrize('text', ['a --> b\nclick a "x"', '<b>x</b>; %%{init: {}}%%', 'direction LR', 'end note'])
def test_text_in_a_diagram_is_never_syntax(text):
    g = GraphBuilder()
    work = step(g, text)
    g.add_edge(g.start_node, g.decision(note=text).branch(g.match(int).label(text).to(work)))
    g.add_edge(work, g.end_node)
    drawn = g.build().render(title=text)
    assert len(drawn.splitlines()) == 13
    body = drawn.partition('stateDiagram-v2')[2]
    assert [body.count(syntax) for syntax in ('-->', 'end note', 'direction', '"', '<b', '%%')] == [3, 1, 0, 0, 0, 0]


TYPED = """
from dataclasses import dataclass
from typing_extensions import assert_type
from pydantic_graph import BaseNode, End, GraphBuilder, GraphRunContext, StepContext, reduce_list_append

g = GraphBuilder(deps_type=float, input_type=list[int], output_type=list[str])

@g.step
async def parse(ctx: StepContext[None, float, int]) -> int | str: ...
@g.step(label='Show')
async def show(ctx: StepContext[None, float, int]) -> str: ...
@dataclass
class Stop(BaseNode[None, float, list[str]]):
    async def run(self, ctx: GraphRunContext[None, float]) -> End[list[str]]: ...

texts = g.join(reduce_list_append, initial_factory=list[str])
ints = g.decision().branch(g.match(int).to(show))
g.add(
    g.node(Stop),
    g.edge_from(g.start_node).map().to(parse),
    g.edge_from(parse).to(ints.branch(g.match(str).to(texts))),
    g.edge_from(show).transform(lambda ctx: len(ctx.inputs)).to(parse),
    g.edge_from(texts).to(g.end_node),
)
assert_type(g.build().run_sync(deps=1.0, inputs=[1]), list[str])
g.edge_from(parse).to(ints)  # wrong
g.edge_from(show).to(parse)  # wrong
g.edge_from(show).to(g.end_node)  # wrong
g.edge_from(parse).map()  # wrong
g.build().run_sync(deps='x', inputs=[1])  # wrong
"""


def test_a_type_checker_finds_wrong_edges_and_missing_branches(tmp_path):
    (tmp_path / 'flow.py').write_text(TYPED)
    command = [sys.executable, '-m', 'pyright', '--pythonpath', sys.executable, 'flow.py']
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    found = {int(line.split(':')[1]) for line in report.splitlines() if ' - error' in line}
    assert found == {number for number, line in enumerate(TYPED.splitlines(), 1) if line.endswith('# wrong')}, report
