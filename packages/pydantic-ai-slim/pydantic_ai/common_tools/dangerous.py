"""Marks for tools that must not run without approval."""

from enum import Enum

__all__ = ['DangerousCapability']


class DangerousCapability(str, Enum):
    """Why a tool is dangerous. After `function.dangerous = DangerousCapability.FILESYSTEM`, its calls need approval."""

    FILESYSTEM = 'filesystem'
    """It changes or deletes files."""
    NETWORK = 'network'
    """It sends data to other systems."""
    EXECUTION = 'execution'
    """It runs commands or code."""
