"""A Monty worker for one piece of code, and what its errors mean."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from pydantic_monty import AsyncMonty, AsyncMontySession, MontyTypingError

from pydantic_ai.exceptions import UserError

CHECKER_SECONDS = 30
"""How long the worker may stay silent beyond the code's own time, which the type checker does not count."""
SPARE_SUSPENSIONS = 10_000
"""Monty stops for each import, reading of the clock and unknown name, as it does for a call."""

# Correct code gets these: a dict in a variable is no TypedDict, a value might be None, `create_task` has no stub.
_DOUBTFUL = re.compile(
    r'found `(dict|list|set|tuple)\[|Expected `Literal\[.*found `(str|int)`'
    r'|(found|type|and|on) `[^`]*\bNone\b|`create_task`'
)


@dataclass(frozen=True)
class Limits:
    """What one piece of code may use. `CodeMode` says what each means."""

    timeout: float
    max_memory: int
    max_calls: int
    max_output: int


@functools.cache
def _first_process() -> int:
    return os.getpid()


@asynccontextmanager
async def sandbox(limits: Limits, stubs: str | None, seed: str) -> AsyncGenerator[AsyncMontySession]:
    """A process of its own. In a shared pool, code that waits for a sub-agent could hold the worker that it needs."""
    if _first_process() != os.getpid():
        raise UserError(
            'Code Mode cannot run in a process that was forked after it had run, as Monty would hang. '
            "Start processes with 'spawn', or fork before the first run."
        )
    async with (
        AsyncMonty(max_processes=1, request_timeout=limits.timeout + CHECKER_SECONDS) as pool,
        pool.checkout(
            limits={
                'max_feed_duration_secs': limits.timeout,
                'max_memory': limits.max_memory,
                'max_suspensions': 3 * limits.max_calls + SPARE_SUSPENSIONS,
            },
            type_check=stubs is not None,
            type_check_stubs=stubs,
            type_check_format='concise',
            os_policy={'datetime': 'call_host', 'sleep': 'call_host', 'random_start': {'seed': seed}},
        ) as session,
    ):
        yield session


def certain_mistakes(error: MontyTypingError) -> str:
    """The type checker's findings, without those that only running the code can settle."""
    findings = (line for line in error.display().splitlines() if not _DOUBTFUL.search(line))
    return '\n'.join(re.sub(r'^main\.py:(\d+):\d+', r'line \1', line) for line in findings).strip()
