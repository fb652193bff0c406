"""JSON that every provider and database accepts: no NaN and no lone surrogates."""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Callable, Iterator, MappingView
from typing import Any, cast

from pydantic_core import PydanticSerializationError, from_json, to_json

Json = dict[str, Any]
_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


def dumps(value: Any, fallback: Callable[[Any], Any] | None = None) -> bytes:
    """Encode anything that pydantic can, and the rest with `fallback`. Bytes become base64, and NaN becomes null."""
    try:
        return to_json(value, bytes_mode='base64', inf_nan_mode='null', fallback=fallback)
    except (PydanticSerializationError, UnicodeError):
        return to_json(scrub(value), bytes_mode='base64', inf_nan_mode='null', fallback=fallback)


def loads(data: str | bytes) -> Any:
    """Decode JSON, raising `ValueError` if it is invalid or nested more than 200 deep."""
    try:
        return from_json(data)
    except ValueError as error:
        # Half an emoji is legal JSON, which only the standard library reads.
        if 'surrogate' not in str(error) and 'hex escape' not in str(error):
            raise
        try:
            return scrub(json.loads(data))
        except RecursionError:
            raise error from None


def scrub(value: Any) -> Any:
    """Replace lone surrogates, such as those in undecodable file names, with U+FFFD."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode('utf-16', 'surrogatepass').decode('utf-16', 'replace')
    if isinstance(value, dict):
        return {scrub_key(key): scrub(item) for key, item in cast(Json, value).items()}
    if isinstance(value, (list, tuple, set, frozenset)):
        return [scrub(item) for item in cast('list[Any]', value)]
    if hasattr(value, 'model_dump'):
        return scrub(value.model_dump(by_alias=True))
    if dataclasses.is_dataclass(value):
        return {field.name: scrub(getattr(value, field.name)) for field in dataclasses.fields(value)}
    return scrub(str(value)) if hasattr(value, '__fspath__') else value


def as_object(text: str) -> Json | None:
    """The JSON object that the text holds, or `None` if it holds anything else."""
    try:
        value = loads(text)
    except ValueError:
        return None
    return cast(Json, value) if isinstance(value, dict) else None


def scrub_key(key: Any) -> Any:
    """`scrub` for a key of a dict, which must stay hashable."""
    return scrub(key) if isinstance(key, str) else key


def snapshot(value: Any) -> Any:
    """A copy that later changes to the value do not reach. What can be read only once becomes a list."""
    kind = cast(Any, type(value))
    if kind in _IMMUTABLE:
        return value
    if kind is dict:
        return {key: snapshot(item) for key, item in value.items()}
    if kind in (list, tuple, set):
        return cast(Any, kind)(map(snapshot, value))
    if isinstance(value, (Iterator, MappingView, range)):
        return list(map(snapshot, cast(Any, value)))
    fields: Json = getattr(kind, '__pydantic_fields__', None) or {}
    if not fields and dataclasses.is_dataclass(kind):
        fields = {field.name: field for field in dataclasses.fields(kind)}
    if not (fields or isinstance(value, (dict, list))):
        return value
    result: Any = copy.copy(cast(Any, value))
    if isinstance(value, list):
        result[:] = map(snapshot, result)
    elif isinstance(value, dict):
        for key, item in list(result.items()):
            result[key] = snapshot(item)
    for name, field in fields.items():
        item = getattr(cast(Any, value), name, None)
        if not getattr(field, 'exclude', False) and (copied := snapshot(item)) is not item:
            object.__setattr__(result, name, copied)
    return result
