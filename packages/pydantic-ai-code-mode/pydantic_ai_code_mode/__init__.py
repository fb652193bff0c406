"""Code Mode: the model calls tools from Python that runs in a sandbox."""

import sys

if sys.version_info < (3, 11):
    raise ImportError('Code Mode needs Python 3.11 or later, as its sandbox pydantic-monty does')

from ._capability import CodeMode

__all__ = ['CodeMode']
