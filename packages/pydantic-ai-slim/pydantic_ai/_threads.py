"""Crossing between sync and async code, in both directions."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import sys
import threading
import weakref
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from ._utils import is_async, setting

T = TypeVar('T')

MAX_THREADS = 40
chosen_executor = contextvars.ContextVar[Executor | None]('chosen_executor', default=None)
_has_deadline = contextvars.ContextVar('has_deadline', default=False)


class PerLoop(Generic[T]):
    """One resource for each event loop, closed when that loop shuts down."""

    def __init__(self, make: Callable[[], T], close: Callable[[T], Awaitable[None] | None]) -> None:
        self._make, self._close = make, close
        self._held: dict[asyncio.AbstractEventLoop, tuple[T, AsyncGenerator[None]]] = {}

    async def get(self) -> T:
        """The running loop's resource."""
        loop = asyncio.get_running_loop()
        if loop not in self._held:
            for abandoned in [other for other in list(self._held) if other.is_closed()]:
                self._held.pop(abandoned, None)
            resource = self._make()
            # A suspended generator is the only thing that asyncio tells about its shutdown.
            self._held[loop] = resource, self._close_at_shutdown(loop, resource)
            await anext(self._held[loop][1])
        return self._held[loop][0]

    async def _close_at_shutdown(self, loop: asyncio.AbstractEventLoop, resource: T) -> AsyncGenerator[None]:
        try:
            yield
        finally:
            self._held.pop(loop, None)
            if closing := self._close(resource):
                await closing


# For each loop, so that sync tools which run agents cannot fill the pool that those agents need.
_pools = PerLoop(lambda: ThreadPoolExecutor(MAX_THREADS, 'pydantic-ai'), lambda pool: pool.shutdown(wait=False))


async def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's callback without blocking the loop."""
    if is_async(function):
        return await function(*args, **kwargs)
    return await in_thread(functools.partial(function, *args, **kwargs))


async def in_thread(work: Callable[[], Any], *, portable: bool = False, keep_result: bool = False) -> Any:
    """Run sync work on the chosen executor.

    Args:
        work: What to run.
        portable: The work needs nothing of this process, so it may go to a process pool.
        keep_result: If cancelled while the work runs, return its result and cancel the caller afterwards.
    """
    executor = chosen_executor.get()
    if executor is None or isinstance(executor, ThreadPoolExecutor) or not portable:
        pool = executor if isinstance(executor, ThreadPoolExecutor) else await _pools.get()
        job = pool.submit(contextvars.copy_context().run, work)
    else:
        job = executor.submit(work)
    try:
        result = await asyncio.wrap_future(job)
    except asyncio.CancelledError:
        if not keep_result or job.cancelled() or _has_deadline.get():
            raise
        result = await _outlast_cancellation(job)
    return await result if inspect.isawaitable(result) else result


async def _outlast_cancellation(job: Future[T]) -> T:
    """A thread cannot be stopped, and what it did must be recorded. A second cancellation abandons it."""
    task = asyncio.current_task()
    assert task is not None
    with contextlib.suppress(Exception):
        await asyncio.wrap_future(job)
    if sys.version_info >= (3, 11):
        task.uncancel()
    task.cancel()
    return job.result()


async def deliver_cancellation() -> None:
    """Raise the cancellation that `in_thread` put off, if there is one."""
    task = asyncio.current_task()
    if sys.version_info < (3, 11) or (task and task.cancelling()):
        await asyncio.sleep(0)


async def stop(*tasks: asyncio.Future[Any]) -> None:
    """Cancel tasks and wait until they have cleaned up. What they raise is dropped."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def within(seconds: float, work: Awaitable[T], late: Exception) -> T:
    """Await the work, or cancel it after `seconds` and raise `late`."""
    with setting(_has_deadline, True):
        task = asyncio.ensure_future(work)
    try:
        await asyncio.wait([task], timeout=seconds)
        if not task.done():
            raise late
        return task.result()
    finally:
        await stop(task)


class _Runner:
    """A thread's own event loop. It outlives each call, so connections are reused."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.pid = os.getpid()
        weakref.finalize(self, _close_loop, self.loop, self.pid)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        task = self.loop.create_task(work)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if not task.done():
                self.loop.run_until_complete(stop(task))

    def run_elsewhere(self, work: Coroutine[Any, Any, T]) -> T:
        """Drive the loop from a helper thread, because this thread is inside another loop."""
        task = self.loop.create_task(work)
        with ThreadPoolExecutor(1) as helper:
            try:
                return helper.submit(self.loop.run_until_complete, task).result()
            finally:
                self.loop.call_soon_threadsafe(task.cancel)


def _close_loop(loop: asyncio.AbstractEventLoop, pid: int) -> None:
    if pid != os.getpid() or loop.is_running():
        return
    if _in_a_loop():
        threading.Thread(target=_close_loop, args=(loop, pid)).start()
        return
    if tasks := asyncio.all_tasks(loop):
        loop.run_until_complete(stop(*tasks))
    loop.run_until_complete(loop.shutdown_asyncgens())
    loop.close()


def _in_a_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


_local = threading.local()


def sync_runner() -> Callable[[Coroutine[Any, Any, T]], T]:
    """A function that runs coroutines to their end on one loop, from any thread, inside another loop or not."""
    runner: _Runner | None = getattr(_local, 'runner', None)
    if runner is None or runner.pid != os.getpid() or runner.loop.is_closed():
        runner = _local.runner = _Runner()
    elif runner.loop.is_running():
        runner = _Runner()
    return runner.run_elsewhere if _in_a_loop() else runner.run


def run_sync(work: Coroutine[Any, Any, T]) -> T:
    """Run one coroutine to its end from sync code."""
    return sync_runner()(work)
