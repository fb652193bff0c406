"""Typed control flow as a graph: steps, decisions, parallel branches and joins."""

from .basenode import BaseNode, Edge, End, GraphRunContext
from .decision import Decision
from .exceptions import (
    GraphBuildingError,
    GraphRuntimeError,
    GraphSetupError,
    GraphSnapshotError,
    GraphValidationError,
)
from .graph import Graph
from .graph_builder import GraphBuilder
from .join import (
    Join,
    JoinNode,
    ReduceFirstValue,
    ReducerContext,
    ReducerFunction,
    reduce_dict_update,
    reduce_list_append,
    reduce_list_extend,
    reduce_null,
    reduce_sum,
)
from .node import EndNode, Fork, StartNode
from .run import GraphRun
from .step import Step, StepContext, StepNode
from .tasks import EndMarker, ErrorMarker, GraphTask, GraphTaskRequest
from .util import TypeExpression

__all__ = [
    'BaseNode',
    'Decision',
    'Edge',
    'End',
    'EndMarker',
    'EndNode',
    'ErrorMarker',
    'Fork',
    'Graph',
    'GraphBuilder',
    'GraphBuildingError',
    'GraphRun',
    'GraphRunContext',
    'GraphRuntimeError',
    'GraphSetupError',
    'GraphSnapshotError',
    'GraphTask',
    'GraphTaskRequest',
    'GraphValidationError',
    'Join',
    'JoinNode',
    'ReduceFirstValue',
    'ReducerContext',
    'ReducerFunction',
    'StartNode',
    'Step',
    'StepContext',
    'StepNode',
    'TypeExpression',
    'reduce_dict_update',
    'reduce_list_append',
    'reduce_list_extend',
    'reduce_null',
    'reduce_sum',
]
