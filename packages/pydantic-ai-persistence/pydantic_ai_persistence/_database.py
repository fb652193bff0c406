"""Runs transactions off the event loop, on connections that every loop and thread shares."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import sys
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ._drivers import driver_for
from ._errors import StoreError
from ._schema import MIGRATIONS

T = TypeVar('T')
Query = Callable[..., list[tuple[Any, ...]]]
"""Takes a statement and its parameters, and gives its rows."""

_inherited: list[object] = []
"""Connections that came through a fork. Using or closing them would disturb the parent."""


class Database:
    """Connects, and brings the schema up to date, when first used."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self._driver = driver_for(location)
        self.name = self._driver.name
        self._idle: list[Any] = []
        self._reset()

    def _reset(self) -> None:
        _inherited.extend(self._idle)
        self._pid, self._idle = os.getpid(), []
        self._threads = ThreadPoolExecutor(self._driver.connections, 'pydantic-ai-store')
        weakref.finalize(self, _close_all, self._idle, self._pid)

    def close(self) -> None:
        """Finish the work under way and disconnect. The next use connects again."""
        if self._pid == os.getpid():
            self._threads.shutdown()
            _close_all(self._idle, self._pid)
        self._reset()

    async def transact(
        self, work: Callable[[Query], T], *, write: bool = True, flush: bool = True, return_first: bool = False
    ) -> T:
        """Do the work in one transaction. A cancellation waits for its end, so that writes keep their order.

        Args:
            work: Runs in a thread.
            write: Whether it changes anything.
            flush: Whether the change must be on disk, to outlast a power cut, before this returns.
            return_first: If cancelled, return all the same, and cancel the caller at its next `await`.
        """
        if self._pid != os.getpid():
            self._reset()
        job = asyncio.wrap_future(self._threads.submit(self._transact, work, write, flush))
        cancellations: list[asyncio.CancelledError] = []
        while not job.done():
            try:
                await asyncio.wait([job])
            except asyncio.CancelledError as cancellation:
                cancellations.append(cancellation)
        if cancellations:
            task = asyncio.current_task()
            if job.exception() or not (return_first and task):
                raise cancellations[0]
            if sys.version_info >= (3, 11):
                task.uncancel()
            task.cancel()
        return job.result()

    def _transact(self, work: Callable[[Query], T], write: bool, flush: bool) -> T:
        try:
            connection = self._begin(write, flush)
            try:
                result = work(functools.partial(self._query, connection))
                connection.commit()
                return result
            except BaseException:
                with contextlib.suppress(self._driver.error):
                    connection.rollback()
                raise
            finally:
                self._idle.append(connection)
        except (self._driver.error, OSError) as error:
            raise StoreError(f'The store at {self.name} failed: {error}') from error

    def _begin(self, write: bool, flush: bool) -> Any:
        while True:
            try:
                connection, fresh = self._idle.pop(), False
            except IndexError:
                connection, fresh = self._connect(), True
            try:
                self._driver.begin(connection, write, flush)
                return connection
            except self._driver.error:  # the server may have dropped an idle connection
                connection.close()
                if fresh:
                    raise

    def _query(self, connection: Any, statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
        cursor = connection.execute(_spelled(statement, self._driver.spelling), parameters)
        return cursor.fetchall() if cursor.description else []

    def _connect(self) -> Any:
        connection = self._driver.connect()
        try:
            self._driver.begin(connection, write=True, flush=True)
            self._migrate(functools.partial(self._query, connection))
            connection.commit()
        except BaseException:
            connection.close()
            raise
        return connection

    def _migrate(self, query: Query) -> None:
        query(self._driver.lock_schema)
        if not query(self._driver.has_schema):
            query('CREATE TABLE pydantic_ai_schema (version INTEGER NOT NULL)')
            query('INSERT INTO pydantic_ai_schema VALUES (0)')
        [(version,)] = query('SELECT version FROM pydantic_ai_schema')
        if version > len(MIGRATIONS):
            raise StoreError(
                f'The store at {self.name} has schema version {version}, and this release knows {len(MIGRATIONS)}. '
                'Upgrade pydantic-ai-persistence.'
            )
        for statements in MIGRATIONS[version:]:
            for statement in statements:
                query(statement)
            query('UPDATE pydantic_ai_schema SET version = version + 1')


@functools.cache
def _spelled(statement: str, spelling: tuple[tuple[str, str], ...]) -> str:
    for ours, theirs in spelling:
        statement = statement.replace(ours, theirs)
    return statement


def _close_all(connections: list[Any], pid: int) -> None:
    while connections and pid == os.getpid():
        connections.pop().close()
