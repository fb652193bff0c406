"""Small helpers with no knowledge of agents."""

from __future__ import annotations

import dataclasses
import functools
import importlib
import inspect
import os
import time
from collections.abc import Awaitable, Callable, Generator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timezone
from types import FunctionType
from typing import Any, TypeVar, cast

T = TypeVar('T')

now: Callable[[], datetime] = functools.partial(datetime.now, timezone.utc)


def new_id() -> str:
    """A UUID of version 7, which sorts by time."""
    stamp, noise = f'{time.time_ns() // 1_000_000:012x}', os.urandom(9).hex()
    return f'{stamp[:8]}-{stamp[8:]}-7{noise[:3]}-8{noise[3:6]}-{noise[6:]}'


def new_call_id() -> str:
    """An id for a tool call that came without one."""
    return f'pyd_ai_{os.urandom(16).hex()}'


def evolve(original: T, **changes: Any) -> T:
    """A shallow copy with changes: `dataclasses.replace` without its cost or its call to `__init__`."""
    copy = object.__new__(type(original))
    copy.__dict__.update(original.__dict__, **changes)
    return copy


class Record:
    """Equality and a repr for dataclasses, which would otherwise compile their own of each at every start.

    The repr leaves out the fields that are at their defaults.
    """

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        names = [field.name for field in dataclasses.fields(cast(Any, self)) if field.compare]
        return [getattr(self, name) for name in names] == [getattr(other, name) for name in names]

    def __repr__(self) -> str:
        shown = (
            f'{field.name}={value!r}'
            for field in dataclasses.fields(cast(Any, self))
            if field.repr and not _is_default(value := getattr(self, field.name), field)
        )
        return f'{type(self).__qualname__}({", ".join(shown)})'


def _is_default(value: Any, field: dataclasses.Field[Any]) -> bool:
    if field.default_factory is not dataclasses.MISSING:
        return isinstance(value, (dict, list)) and not value
    return type(value) is type(field.default) and value == field.default


async def resolve(value: T | Awaitable[T]) -> T:
    """The result of a callback that may be sync or async."""
    return cast(T, await value if inspect.isawaitable(value) else value)


def is_async(function: Any) -> bool:
    """Whether calling it gives a coroutine, seeing through partials and callable objects."""
    if type(function) is FunctionType and not function.__dict__:
        return bool(function.__code__.co_flags & inspect.CO_COROUTINE)
    while isinstance(function, functools.partial):
        function = cast(Any, function).func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


@contextmanager
def setting(variable: ContextVar[T], value: T) -> Generator[None]:
    """Give a context variable a value for the length of a block."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def needs_extra(extra: str, feature: str) -> Generator[None]:
    """Turn a failed import into an error that names the extra to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f'{feature} needs the `{extra}` extra ({error}). From a checkout of this project, '
            f"run: pip install './packages/pydantic-ai-slim[{extra}]'"
        ) from error


def lazy_names(package: str, **modules: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which imports each module when one of its space-separated names is first used."""
    homes = {name: module for module, names in modules.items() for name in names.split()}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f'module {package!r} has no attribute {name!r}')
        return getattr(importlib.import_module(f'.{homes[name]}', package), name)

    return get
