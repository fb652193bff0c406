"""Runs a command with a deadline and a cap on its output."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .base import ExecuteResult

KEPT_BYTES = 15_000
"""How much of the start of the output is kept, and how much of its end."""


class _Output(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self.exited, self.closed = asyncio.Event(), asyncio.Event()
        self._kept, self._dropped = bytearray(), 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._kept += data
        self._dropped += max(0, len(self._kept) - 2 * KEPT_BYTES)
        del self._kept[KEPT_BYTES:-KEPT_BYTES]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.closed.set()

    def process_exited(self) -> None:
        self.exited.set()

    def text(self) -> str:
        gap = b'\n[%d bytes left out]\n' % self._dropped if self._dropped else b''
        return (self._kept[:KEPT_BYTES] + gap + self._kept[KEPT_BYTES:]).decode(errors='replace')


async def run(command: Sequence[str], folder: Path, env: Mapping[str, str], timeout: float) -> ExecuteResult:
    """Run a command. When it ends, runs out of time or is cancelled, what it started is killed."""
    process, output = await asyncio.get_running_loop().subprocess_exec(
        _Output,
        *command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.STDOUT,
        cwd=folder,
        env=env,
        start_new_session=True,
    )
    try:
        await _wait(output.exited, timeout)
        exit_code = process.get_returncode()
    finally:
        if process.get_returncode() is None:
            _kill_descendants(process.get_pid())
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.get_pid(), signal.SIGKILL)
        try:
            await _wait(output.exited, 5)
            await _wait(output.closed, 2)  # outside a sandbox, a daemon may hold the pipe for ever
        finally:
            process.close()
    return ExecuteResult(output.text(), exit_code)


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)


def _kill_descendants(pid: int) -> None:
    """Reaches those that have left the process group."""
    import psutil

    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()
