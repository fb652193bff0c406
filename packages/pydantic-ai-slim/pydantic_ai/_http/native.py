"""The `fast` extra: aiohttp, whose parser is native code, as an httpx transport."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator

import aiohttp
import httpx

from .transport import IDLE_SECONDS, tls_context

_FAILURES = (aiohttp.ClientError, asyncio.TimeoutError, OSError)


def _translated(error: Exception) -> httpx.TransportError:
    kind = httpx.TimeoutException if isinstance(error, asyncio.TimeoutError) else httpx.NetworkError
    # The text of this one holds the URL, which for a proxy can hold a password.
    return kind(error.message if isinstance(error, aiohttp.ClientResponseError) else str(error))


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            while chunk := await self._response.content.readany():
                yield chunk
        except _FAILURES as error:
            raise _translated(error) from None

    async def aclose(self) -> None:
        self._response.release()  # hangs up unless the body was read to its end


class NativeTransport(httpx.AsyncBaseTransport):
    """Sends whole request bodies, and gives each piece of a response as it arrives."""

    def __init__(self, proxy: str | None, secure: bool) -> None:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS, ssl=tls_context() if secure else True)
        self._session = aiohttp.ClientSession(
            connector=connector, proxy=proxy, auto_decompress=False, cookie_jar=aiohttp.DummyCookieJar()
        )

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        timeout = request.extensions['timeout']
        try:
            response = await self._session.request(
                request.method,
                str(request.url),
                headers=request.headers.multi_items(),
                data=request.content,
                allow_redirects=False,
                timeout=aiohttp.ClientTimeout(sock_connect=timeout['connect'], sock_read=timeout['read']),
            )
        except _FAILURES as error:
            raise _translated(error) from None
        return httpx.Response(response.status, headers=response.raw_headers, stream=_Body(response))

    async def aclose(self) -> None:
        await self._session.close()
