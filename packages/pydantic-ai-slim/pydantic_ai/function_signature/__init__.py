"""Tool definitions as Python function stubs."""

from ._signature import FunctionParam, FunctionSignature, get_conflicting_type_names, render_stubs
from ._source import python_names
from ._types import (
    GenericTypeExpr,
    LiteralTypeExpr,
    SimpleTypeExpr,
    TypeExpr,
    TypeFieldSignature,
    TypeSignature,
    UnionTypeExpr,
)

__all__ = [
    'FunctionParam',
    'FunctionSignature',
    'GenericTypeExpr',
    'LiteralTypeExpr',
    'SimpleTypeExpr',
    'TypeExpr',
    'TypeFieldSignature',
    'TypeSignature',
    'UnionTypeExpr',
    'get_conflicting_type_names',
    'python_names',
    'render_stubs',
]
