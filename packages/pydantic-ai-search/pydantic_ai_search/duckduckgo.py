"""Web search that needs no key, on the `ddgs` library."""

from __future__ import annotations

import asyncio
from typing import Any

from ddgs.ddgs import DDGS
from ddgs.exceptions import DDGSException, RatelimitException, TimeoutException
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from pydantic_ai.exceptions import ModelRetry, ToolFailed
from pydantic_ai.tools import Tool

from ._service import rate_limited, timed_out, unavailable

__all__ = ['DuckDuckGoResult', 'duckduckgo_search_tool']

_NOTHING = 'No results, or the search engine is limiting requests. Try other words once, or go on without it.'


class DuckDuckGoResult(TypedDict):
    """A page that was found: its title, its URL and a snippet."""

    title: str
    href: str
    body: str


_RESULTS = TypeAdapter(list[DuckDuckGoResult])


def duckduckgo_search_tool(duckduckgo_client: DDGS | None = None, max_results: int | None = None) -> Tool[Any]:
    """The tool `duckduckgo_search`.

    Args:
        duckduckgo_client: A client of your own, to set a proxy or a time-out.
        max_results: How many results to give at most. With `None`, the first page.
    """
    client = duckduckgo_client or DDGS()

    async def duckduckgo_search(query: str) -> list[DuckDuckGoResult]:
        """Search the web with DuckDuckGo.

        Args:
            query: What to search for.
        """
        if not query.strip():
            raise ModelRetry('The query is empty.')
        try:
            found = await asyncio.to_thread(client.text, query, max_results=max_results)
        except TimeoutException as error:
            raise timed_out('DuckDuckGo') from error
        except RatelimitException as error:
            raise rate_limited('DuckDuckGo') from error
        except DDGSException as error:
            # ddgs drops refused requests, so a rate limit looks like no results. Its other texts may name a proxy.
            nothing = str(error).startswith('No results')
            raise ToolFailed(_NOTHING) if nothing else unavailable('DuckDuckGo', 'the request failed') from error
        if not found:
            raise ToolFailed(_NOTHING)
        return _RESULTS.validate_python(found)

    return Tool[Any](duckduckgo_search)
