"""LangChain tools for an agent."""

from ._bridge import Injected, LangChainTool, LangChainToolset, tool_from_langchain

__all__ = ['Injected', 'LangChainTool', 'LangChainToolset', 'tool_from_langchain']
