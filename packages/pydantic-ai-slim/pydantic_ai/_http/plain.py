"""The default transport: httpx's own."""

from __future__ import annotations

import functools
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import httpx

from .transport import IDLE_SECONDS, Timeouts, tls_context

MAX_IDLE = 256


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: Any, on_close: Callable[[], Awaitable[None]]) -> None:
        self._stream, self._on_close = stream, on_close

    def __aiter__(self) -> AsyncIterator[bytes]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return aiter(self._stream)

    async def aclose(self) -> None:
        await self._stream.aclose()
        await self._on_close()


class PlainTransport:
    """A stack of pools with one connection each, because httpx's pool scans every connection at every request."""

    def __init__(self, secure: bool, proxy: str | None) -> None:
        # Without TLS no certificate is checked, and an empty context saves loading them.
        verify = tls_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        limits = httpx.Limits(max_connections=1, keepalive_expiry=IDLE_SECONDS)
        self._connect = functools.partial(httpx.AsyncHTTPTransport, verify=verify, proxy=proxy, limits=limits)
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def post(self, url: str, headers: dict[str, str], body: bytes, timeouts: Timeouts) -> httpx.Response:
        connection = self._idle.pop() if self._idle else self._connect()

        async def release() -> None:
            if len(self._idle) < MAX_IDLE:
                self._idle.append(connection)
            else:
                await connection.aclose()

        request = httpx.Request('POST', _parsed(url), content=body, headers=headers, extensions={'timeout': timeouts})
        response = await connection.handle_async_request(request)
        response.stream = _Body(response.stream, release)
        return response

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()


_parsed = functools.lru_cache(256)(httpx.URL)
