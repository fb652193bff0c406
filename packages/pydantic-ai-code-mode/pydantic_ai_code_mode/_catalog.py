"""The tools that code can call, as the model and the type checker see them."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from pydantic_ai.function_signature import (
    FunctionSignature,
    get_conflicting_type_names,
    python_names,
    render_stubs,
)
from pydantic_ai.tools import ToolDefinition

GUIDE = """\
Run Python in a sandbox, and get the value of its last line and what it printed. Do as much as you can in one go, \
and return only what you need. Nothing is kept between runs.
There are no files, network or packages, and no `yield` or `del`. You can import asyncio, collections, datetime, \
decimal, functools, itertools, json, math, random, re and statistics."""
FUNCTIONS = """
The functions below are already defined. Await them, with keyword arguments; `asyncio.gather` runs several at once. \
They take and return JSON data, and raise ValueError for bad arguments, PermissionError if denied, or RuntimeError.

"""


class Catalog:
    """Tools under names that Python accepts."""

    def __init__(self, tools: list[list[Any]]) -> None:
        names = python_names((name for name, *_ in tools), top_level=True)
        self.tool_names = {function: tool for tool, function in names.items()}
        self._signatures = {
            names[name]: replace(
                FunctionSignature.from_schema(
                    name=names[name], description=description, parameters_schema=parameters, return_schema=returned
                ),
                is_async=True,
            )
            for name, description, parameters, returned in tools
        }
        self._keywords = {name: signature.keywords for name, signature in self._signatures.items()}

    @functools.cached_property
    def description(self) -> str:
        """What the model is told about `run_code`."""
        return GUIDE + FUNCTIONS + render_stubs([*self._signatures.values()]) if self._signatures else GUIDE

    @functools.cached_property
    def stubs(self) -> str:
        """The same signatures in valid typing."""
        return render_stubs([*self._signatures.values()], valid_typing=True)

    @functools.cached_property
    def type_names(self) -> frozenset[str]:
        """The `TypedDict`s, which code may call to make a dict."""
        conflicts = get_conflicting_type_names([*self._signatures.values()])
        return frozenset(
            f'{function}_{record.name}' if record.name in conflicts else record.name
            for function, signature in self._signatures.items()
            for record in signature.referenced_types
        )

    def arguments(self, function: str, keywords: dict[str, Any]) -> dict[str, Any]:
        """A call's keywords under the names that the tool knows."""
        return {self._keywords[function].get(keyword, keyword): value for keyword, value in keywords.items()}


def catalog_of(tools: Sequence[ToolDefinition]) -> Catalog:
    """The catalog, which is made anew only when a definition has changed."""
    rows = [(tool.name, tool.description, tool.parameters_json_schema, tool.return_schema) for tool in tools]
    try:
        return _parsed(to_json(rows))
    except PydanticSerializationError:  # a lone surrogate in a description
        return _parsed(json.dumps(rows, default=str))


@functools.lru_cache(64)
def _parsed(rows: bytes | str) -> Catalog:
    return Catalog(json.loads(rows))
