"""What identifies a node, and a branch of a run."""

from typing import NamedTuple

NodeID = JoinID = ForkID = str


class ForkStackItem(NamedTuple):
    """One branch of one firing of a fork."""

    fork_id: ForkID
    node_run_id: int
    thread_index: int


ForkStack = tuple[ForkStackItem, ...]
"""The forks that a task is inside, outermost first."""
