"""Reading a request's body, and refusing one that is malformed, too large or too deep."""

from __future__ import annotations

import re
from array import array
from itertools import accumulate

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

MAX_BODY_SIZE = 20 * 1024 * 1024
MAX_DEPTH = 64

_BYTES_PER_VALUE = 40
_STEPS = bytes.maketrans(b'[{]}', b'\x01\x01\xff\xff')
_NOT_BRACKETS = bytes(set(range(256)) - set(b'[{]}'))
_SURROGATES = re.compile(rb'(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f]..')


class RequestError(HTTPException, ValueError):
    """The client's request is at fault. Left uncaught, Starlette and FastAPI answer with its 4xx status."""

    def __init__(self, detail: str, status_code: int = 422) -> None:
        super().__init__(status_code, detail)

    @classmethod
    def from_validation(cls, error: ValidationError, *within: str) -> RequestError:
        """Name the first field that is wrong, without repeating its value."""
        first = error.errors(include_url=False, include_input=False)[0]
        field = '.'.join(map(str, (*within, *first['loc']))) or 'body'
        return cls(f'{field:.200}: {first["msg"]:.200}')


async def read_body(request: Request, max_size: int, max_depth: int) -> bytes:
    """The JSON body of a request, within the limits."""
    # A page of another site can post a form with the user's cookies, but cannot post JSON without CORS.
    media_type = request.headers.get('content-type', '').partition(';')[0].strip().lower()
    if 'origin' in request.headers and media_type != 'application/json':
        raise RequestError('content-type: must be application/json', 415)
    body = bytearray()
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > max_size:
                raise RequestError(f'body: is larger than the limit of {max_size} bytes', 413)
    except ClientDisconnect:
        raise RequestError('body: was cut off', 400) from None
    data = bytes(body)
    _check_shape(data, max(max_size, MAX_BODY_SIZE) // _BYTES_PER_VALUE, max_depth)
    return data


def _check_shape(json: bytes, max_values: int, max_depth: int) -> None:
    """Measure JSON without parsing it. Millions of tiny values would cost far more than a file of their size."""
    outside_strings = b''.join(json.replace(b'\\\\', b'').replace(b'\\"', b'').split(b'"')[::2])
    if outside_strings.count(b',') >= max_values:
        raise RequestError(f'body: has more than the limit of {max_values} values', 413)
    if max(accumulate(array('b', outside_strings.translate(_STEPS, _NOT_BRACKETS))), default=0) > max_depth:
        raise RequestError(f'body: is nested deeper than the limit of {max_depth} levels')


def without_half_characters(json: bytes) -> bytes:
    """JavaScript writes half an emoji wherever a string was cut. Pydantic would refuse the whole chat for it."""
    return _SURROGATES.sub(lambda match: match[1] or rb'\ufffd', json) if b'\\ud' in json else json
