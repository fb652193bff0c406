"""The connections that providers share when they are given no client of their own."""

from __future__ import annotations

import functools
import ssl
import urllib.request
from collections.abc import AsyncIterator, Callable
from typing import Any

import httpx

from .._threads import PerLoop

MAX_IDLE = 256
IDLE_SECONDS = 30


@functools.cache
def tls_context() -> ssl.SSLContext:
    """Trusts `SSL_CERT_FILE` or `SSL_CERT_DIR` if set, and otherwise certifi. Slow to make, so made once."""
    return httpx.create_ssl_context()


def proxy_for(url: httpx.URL) -> str | None:
    """The proxy that the environment names for a URL."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get('all')
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    return proxy if '://' in proxy else f'http://{proxy}'


class _Body(httpx.AsyncByteStream):
    def __init__(self, stream: Any, on_close: Callable[[], Any]) -> None:
        self._stream, self._on_close = stream, on_close

    def __aiter__(self) -> AsyncIterator[bytes]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return aiter(self._stream)

    async def aclose(self) -> None:
        await self._stream.aclose()
        await self._on_close()


class StackedTransport(httpx.AsyncBaseTransport):
    """httpx's own transport, one for each connection: its pool scans every connection at every request."""

    def __init__(self, proxy: str | None, secure: bool) -> None:
        # Without TLS no certificate is checked, and an empty context saves loading them.
        verify = tls_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        limits = httpx.Limits(max_connections=1, keepalive_expiry=IDLE_SECONDS)
        self._connect = functools.partial(httpx.AsyncHTTPTransport, verify=verify, proxy=proxy, limits=limits)
        self._idle: list[httpx.AsyncHTTPTransport] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        connection = self._idle.pop() if self._idle else self._connect()

        async def release() -> None:
            if len(self._idle) < MAX_IDLE:
                self._idle.append(connection)
            else:
                await connection.aclose()

        response = await connection.handle_async_request(request)
        response.stream = _Body(response.stream, release)
        return response

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().aclose()


def _connect(url: httpx.URL, proxy: str | None) -> httpx.AsyncBaseTransport:
    if proxy is None or proxy.startswith('http'):  # aiohttp speaks no SOCKS
        try:
            from .native import NativeTransport
        except ImportError:
            pass
        else:
            return NativeTransport(proxy, url.scheme == 'https')
    return StackedTransport(proxy, url.scheme == 'https')


async def _close(transports: dict[Any, httpx.AsyncBaseTransport]) -> None:
    for transport in transports.values():
        await transport.aclose()


_transports = PerLoop[dict[Any, httpx.AsyncBaseTransport]](dict, _close)


async def send(request: httpx.Request, proxy: str | None) -> httpx.Response:
    """Send a request on the running loop's connections. The caller reads and closes the response."""
    transports, url = await _transports.get(), request.url
    key = url.raw_scheme, url.raw_host, url.port, proxy
    if key not in transports:
        transports[key] = _connect(url, proxy)
    return await transports[key].handle_async_request(request)
