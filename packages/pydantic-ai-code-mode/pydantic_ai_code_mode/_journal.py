"""All that a piece of code has learnt from outside, so that it can be run again to the same point.

A pause stores this as JSON. A snapshot of the interpreter would load only in the Monty that wrote it, and safely
only if nobody could have edited the history.
"""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import UserContent

Status = Literal['new', 'approval', 'call', 'inner', 'success', 'invalid', 'failed', 'denied']
"""The second to fourth wait: for approval, for an outside result, and for answers to the tool's own calls."""


class Diverged(Exception):
    """The code did not do what it had done before the pause."""


@dataclass
class Step:
    """One call of a tool, or one `asyncio.sleep`, which has no tool."""

    tool: str | None
    args: dict[str, Any]
    status: Status = 'new'
    result: Any = None
    """What the tool returned, the message of its failure, or while it waits, what it waits for."""
    content: list[UserContent] = field(default_factory=list[UserContent])
    approved: bool = False
    edited_args: dict[str, Any] | None = None
    metadata: Any = None
    """What came with the approval."""

    @property
    def settled(self) -> bool:
        """Whether the code can be given its outcome."""
        return self.status in ('success', 'invalid', 'failed', 'denied')

    @property
    def final_args(self) -> dict[str, Any]:
        """The arguments that the tool gets."""
        return self.args if self.edited_args is None else self.edited_args


@dataclass
class Journal:
    """The steps in the order in which the code began them, and what else could change its course."""

    steps: list[Step] = field(default_factory=list[Step])
    deliveries: list[list[int]] = field(default_factory=list[list[int]])
    """For each time that the code waited, the steps whose outcomes it then got."""
    clock: list[float] = field(default_factory=list[float])
    seed: str = field(default_factory=secrets.token_hex)

    def dump(self) -> dict[str, Any]:
        """As data for the history."""
        return {**vars(self), 'version': 1, 'steps': [vars(step) for step in self.steps]}

    @classmethod
    def load(cls, data: dict[str, Any]) -> Journal:
        """Undo `dump`."""
        if data.get('version') != 1:
            raise UserError('This code was paused by a later version of pydantic-ai-code-mode. Upgrade to resume it.')
        return cls([Step(**step) for step in data['steps']], [*data['deliveries']], [*data['clock']], data['seed'])

    def begin(self, index: int, tool: str | None, args: dict[str, Any]) -> None:
        """Add a step, or on a replay check that it is the same, since an approval is for those arguments alone."""
        if index == len(self.steps):
            self.steps.append(Step(tool, args))
        elif (self.steps[index].tool, self.steps[index].args) != (tool, args):
            raise Diverged
