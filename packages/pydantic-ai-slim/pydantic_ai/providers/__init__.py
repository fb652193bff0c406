"""Providers: where a model is served, and how to be let in."""

from __future__ import annotations

import os
from typing import Any, ClassVar

import httpx

from .._http import transport
from ..exceptions import UserError
from ..profiles import ModelProfile
from ._registry import PREFIXES, infer_provider

__all__ = ['Provider', 'infer_provider']

_DEFAULT_TIMEOUT = httpx.Timeout(600, connect=10)
_HEADERS = {'content-type': 'application/json', 'accept-encoding': 'gzip', 'user-agent': 'pydantic-ai'}


class Provider:
    """A host of models. A subclass is mostly a row of data: its class attributes.

    Args:
        base_url: By default, the URL variable of the environment, and then the host's public address.
        api_key: By default, the key variable of the environment.
        http_client: An `AsyncClient` of httpx or httpx2 to send requests with. It stays the caller's to close.
        max_retries: How often to try again after a rate limit, a server error or a failed connection.
    """

    name: str
    default_base_url: ClassVar[str | None] = None
    url_variable: ClassVar[str | None] = None
    key_variables: ClassVar[tuple[str, ...]] = ()
    needs_key: ClassVar[bool] = True
    """Whether the default address needs a key. Another address never does."""

    def __init__(
        self,
        base_url: str | None = None,
        api_key: str | None = None,
        *,
        http_client: Any = None,
        max_retries: int = 2,
    ) -> None:
        given_url = base_url or os.environ.get(self.url_variable or '')
        key = api_key or next(filter(None, map(os.environ.get, self.key_variables)), '')
        self._key = key.strip()  # a key read from a file ends in a newline
        if not (address := given_url or self.default_base_url):
            raise self._missing(self.url_variable, 'base_url')
        if not self._key and self.needs_key and not given_url:
            raise self._missing(self.key_variables[0], 'api_key')
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f'The API key for {self.name} holds a character that no key has. Copy it again.')
        url = httpx.URL(address.strip())
        if url.scheme not in ('http', 'https') or not url.host:
            raise UserError(f"The base URL for {self.name} must start with 'http://' or 'https://'")
        self._login = httpx.BasicAuth(url.username, url.password) if url.userinfo else None
        self._query = url.params
        self.base_url = str(url.copy_with(userinfo=b'', query=None)).rstrip('/')
        """The address, without any password or query."""
        self.client, self.max_retries = http_client, max_retries
        self._proxy = transport.proxy_for(url)
        self._urls: dict[str, httpx.URL] = {}

    def _missing(self, variable: str | None, parameter: str) -> UserError:
        environment = f'Set the `{variable}` environment variable, or pass' if variable else 'Pass'
        return UserError(f'{environment} `{type(self).__name__}({parameter}=...)` to use the {self.name} provider.')

    def auth_headers(self, api_key: str) -> dict[str, str]:
        """The headers that carry the key."""
        return {'authorization': f'Bearer {api_key}'}

    def model_profile(self, model_name: str) -> ModelProfile | None:
        """What is known about a model on this host."""
        return None

    def redact(self, text: str) -> str:
        """The text without the key, which some servers repeat in their errors."""
        return text.replace(self._key, '[api key]') if len(self._key) >= 8 else text

    async def post(self, path: str, body: bytes, headers: dict[str, str], timeout: Any) -> httpx.Response:
        """Send one request. The caller reads the response and closes it."""
        if (url := self._urls.get(path)) is None:
            url = httpx.URL(self.base_url + path)
            url = self._urls[path] = url.copy_merge_params(self._query) if self._query else url
        headers = {**_HEADERS, **(self.auth_headers(self._key) if self._key else {}), **headers}
        if self.client is not None:
            if timeout is None and self.client.timeout.read != 5:  # httpx's default is too short for any model
                timeout = self.client.timeout
            limits = _limits(timeout)
            request = self.client.build_request('POST', str(url), content=body, headers=headers)
            request.extensions['timeout'] = limits
        else:
            request = httpx.Request(
                'POST', url, content=body, headers=headers, extensions={'timeout': _limits(timeout)}
            )
        if self._login:
            next(self._login.auth_flow(request))
        return await (self.client.send(request, stream=True) if self.client else transport.send(request, self._proxy))

    def __repr__(self) -> str:
        return f'{type(self).__name__}(base_url={self.base_url!r})'


def _limits(timeout: Any) -> dict[str, float | None]:
    if isinstance(timeout, (int, float)):
        timeout = httpx.Timeout(timeout)
    return (timeout or _DEFAULT_TIMEOUT).as_dict()


def is_provider_setting(key: str) -> bool:
    """Whether a key of `ModelSettings` is named as belonging to one provider."""
    return key.partition('_')[0] in (*PREFIXES, 'bedrock', 'gemini')
