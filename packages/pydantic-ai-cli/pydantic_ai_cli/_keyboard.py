"""Questions to the person at the terminal, and their Ctrl-C."""

from __future__ import annotations

import asyncio
import signal
import sys
import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from typing import Any


def can_ask() -> bool:
    """Whether there is a terminal to ask on. Standard input and output may both be pipes."""
    return sys.stderr.isatty()


async def read_answer(question: str) -> str:
    """One line, typed after the question appeared. Ctrl-D gives an empty one, and Ctrl-C cancels the task."""
    from prompt_toolkit import PromptSession
    from prompt_toolkit.input import create_input
    from prompt_toolkit.input.typeahead import clear_typeahead
    from prompt_toolkit.output import create_output

    keys = create_input(sys.stdin if sys.stdin and sys.stdin.isatty() else sys.stderr)
    clear_typeahead(keys)
    if sys.platform != 'win32':
        import termios

        termios.tcflush(keys.fileno(), termios.TCIFLUSH)
    try:
        return (await PromptSession[str](input=keys, output=create_output(sys.stderr)).prompt_async(question)).strip()
    except EOFError:
        return ''
    except KeyboardInterrupt:
        raise asyncio.CancelledError from None


@contextmanager
def ctrl_c_cancels(task: asyncio.Task[Any], if_slow: Callable[[], None]) -> Generator[None]:
    """In this block each Ctrl-C cancels the task. `if_slow` is called if the task does not end at once."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def pressed(*_: object) -> None:
        signal.signal(signal.SIGINT, previous)  # if a tool blocks the loop, the next Ctrl-C still gets through
        task.get_loop().call_soon_threadsafe(cancel)

    def cancel() -> None:
        if task.cancel():
            signal.signal(signal.SIGINT, pressed)
            task.get_loop().call_later(0.5, lambda: task.done() or if_slow())

    previous = signal.signal(signal.SIGINT, pressed)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
