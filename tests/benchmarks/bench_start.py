"""Whole processes, from start to exit, which pay for every import and every first use."""

import subprocess
import sys
from functools import partial
from pathlib import Path

PRELUDE = """
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel
"""
TYPED_TOOLS = """
from datetime import date
from pydantic import create_model

def make(number):
    Line = create_model(f'Line{number}', sku=str, count=(int, 1))
    Order = create_model(f'Order{number}', placed=date, lines=list[Line])
    def tool(order: Order, note: str = '') -> Line:
        return Line(sku='a')
    tool.__name__ = f'tool{number}'
    return tool

assert Agent(TestModel(call_tools=['tool0']), tools=[make(n) for n in range(10 * SCALE)]).run_sync('go').output
"""
STORED_HISTORY = """
from pydantic_ai.messages import ModelMessagesTypeAdapter

def tool(text: str) -> str:
    return text

messages = Agent(TestModel(), tools=[tool]).run_sync('go').all_messages() * 10 * SCALE
assert ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(messages))
"""


async def process(command, scale):
    async def job():
        subprocess.run(command(scale), check=True, capture_output=True, stdin=subprocess.DEVNULL)

    yield job


def program(source):
    return partial(process, lambda scale: [sys.executable, '-c', f'SCALE = {scale}{PRELUDE}{source}'])


WORKLOADS = {
    'a process with 10 tools on new models': program(TYPED_TOOLS),
    'a process that stores and loads a history': program(STORED_HISTORY),
    'pai --help': partial(process, lambda scale: [Path(sys.executable).with_name('pai'), '--help']),
}
