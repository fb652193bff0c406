"""Where an agent's files live and its commands run."""

from .._errors import WorkspaceError
from .base import Entry, ExecuteResult, Match, Workspace
from .directory import DirectoryWorkspace
from .local import LocalWorkspace
from .memory import MemoryWorkspace

__all__ = [
    'DirectoryWorkspace',
    'Entry',
    'ExecuteResult',
    'LocalWorkspace',
    'Match',
    'MemoryWorkspace',
    'Workspace',
    'WorkspaceError',
]
