"""Collections of tools, and ways to combine and change them."""

from .abstract import AbstractToolset, ToolsetTool
from .combined import CombinedToolset
from .dynamic import AgentToolset, DynamicToolset, ToolsetFunc
from .external import ExternalToolset
from .function import FunctionToolset
from .wrappers import (
    ApprovalRequiredToolset,
    FilteredToolset,
    PrefixedToolset,
    PreparedToolset,
    RenamedToolset,
    WrapperToolset,
)

__all__ = [
    'AbstractToolset',
    'AgentToolset',
    'ApprovalRequiredToolset',
    'CombinedToolset',
    'DynamicToolset',
    'ExternalToolset',
    'FilteredToolset',
    'FunctionToolset',
    'PrefixedToolset',
    'PreparedToolset',
    'RenamedToolset',
    'ToolsetFunc',
    'ToolsetTool',
    'WrapperToolset',
]
