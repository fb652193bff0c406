"""Lets each class of a history write its own JSON."""

from __future__ import annotations

from typing import Any

from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import SchemaSerializer, core_schema


class LazySerializer:
    """A dataclass's `__pydantic_serializer__`, which is built on first use and then takes this one's place."""

    def __init__(self, cls: type) -> None:
        self._cls = cls

    def __get__(self, instance: object, owner: type) -> SchemaSerializer:
        if instance is None:
            raise AttributeError('__pydantic_serializer__')
        serializer = SchemaSerializer(TypeAdapter[Any](self._cls).core_schema, {'ser_json_bytes': 'base64'})
        self._cls.__pydantic_serializer__ = serializer
        return serializer


class ByOwnClass:
    """Marks a union whose members have serializers. A union's own would copy each value before it writes it."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        schema = handler(source)
        schema['serialization'] = core_schema.simple_ser_schema('any')
        return schema


def give_serializers(*classes: type) -> None:
    """Make `pydantic_core.to_json` store these dataclasses as `ModelMessagesTypeAdapter` does."""
    for cls in classes:
        cls.__pydantic_serializer__ = LazySerializer(cls)
