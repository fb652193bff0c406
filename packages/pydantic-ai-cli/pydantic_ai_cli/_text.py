"""Makes text from a model, a tool or a file safe to print."""

from __future__ import annotations

import json
import re
import traceback
from typing import Any

from pydantic_core import to_jsonable_python

from pydantic_ai.exceptions import AgentRunError, FallbackExceptionGroup, UserError

# Control characters but tab and newline, what reorders a line, and surrogates, which cannot be encoded.
_ACTIVE = re.compile('[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]')


def inert(text: str) -> str:
    """The text with each character that a terminal would act on written as an escape."""
    return _ACTIVE.sub(lambda match: ascii(match[0])[1:-1], text.replace('\r\n', '\n'))


def as_data(value: Any) -> Any:
    """Any output as JSON data."""
    data = to_jsonable_python(value, bytes_mode='base64', fallback=str)
    return json.loads(json.dumps(data), parse_constant=lambda _: None)  # JSON has no NaN


def as_json(value: Any, indent: int | None = None) -> str:
    """JSON that is inert, and still loads as the same data."""
    text = json.dumps(as_data(value), indent=indent, ensure_ascii=False)
    return _ACTIVE.sub(lambda match: f'\\u{ord(match[0]):04x}', text)


def describe(error: BaseException) -> str:
    """The message of an error that the library explains, and the traceback of any other."""
    if isinstance(error, FallbackExceptionGroup):
        return '\n'.join([error.message, *map(describe, error.exceptions)])
    if isinstance(error, (AgentRunError, UserError, ImportError)):
        return str(error)
    return f'{type(error).__name__}: {error}\n{"".join(traceback.format_tb(error.__traceback__))}'.rstrip()
