"""Capabilities: tools, instructions, settings and hooks that can be reused across agents."""

from typing import TYPE_CHECKING

from .._utils import lazy_names
from ..toolsets import ApprovalRequiredToolset
from .abstract import AbstractCapability
from .combined import CombinedCapability

if TYPE_CHECKING:
    from .capability import Capability
    from .compaction import Compaction
    from .deferred import HandleDeferredToolCalls
    from .hooks import Hooks
    from .image_generation import ImageGeneration
    from .instrumentation import Instrumentation
    from .mcp import MCP
    from .native_tool import NativeOrLocalTool, NativeTool
    from .prefix_tools import PrefixTools
    from .prepare_tools import PrepareOutputTools, PrepareTools
    from .process_history import ProcessHistory
    from .sub_agents import SubAgents
    from .thinking import Thinking
    from .thread_executor import ThreadExecutor, UseThreadExecutor
    from .toolset import Toolset
    from .web import WebFetch, WebSearch
    from .wrapper import WrapperCapability
    from .x_search import XSearch

__all__ = [
    'AbstractCapability',
    'ApprovalRequiredToolset',
    'Capability',
    'CombinedCapability',
    'Compaction',
    'HandleDeferredToolCalls',
    'Hooks',
    'ImageGeneration',
    'Instrumentation',
    'MCP',
    'NativeOrLocalTool',
    'NativeTool',
    'PrefixTools',
    'PrepareOutputTools',
    'PrepareTools',
    'ProcessHistory',
    'SubAgents',
    'Thinking',
    'ThreadExecutor',
    'Toolset',
    'UseThreadExecutor',
    'WebFetch',
    'WebSearch',
    'WrapperCapability',
    'XSearch',
]

__getattr__ = lazy_names(
    __name__,
    capability='Capability',
    compaction='Compaction',
    deferred='HandleDeferredToolCalls',
    hooks='Hooks',
    image_generation='ImageGeneration',
    instrumentation='Instrumentation',
    mcp='MCP',
    native_tool='NativeOrLocalTool NativeTool',
    prefix_tools='PrefixTools',
    prepare_tools='PrepareOutputTools PrepareTools',
    process_history='ProcessHistory',
    sub_agents='SubAgents',
    thinking='Thinking',
    thread_executor='ThreadExecutor UseThreadExecutor',
    toolset='Toolset',
    web='WebFetch WebSearch',
    wrapper='WrapperCapability',
    x_search='XSearch',
)
