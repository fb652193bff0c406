"""How pydantic tells the classes of a history apart, and lets each write its own JSON."""

from __future__ import annotations

from typing import Annotated, Any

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


class TaggedBy:
    """`pydantic.Discriminator`, whose module is slow to import and is not needed until something is stored."""

    def __init__(self, field: str) -> None:
        self._field = field

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        from pydantic import Discriminator

        return handler.generate_schema(Annotated[source, Discriminator(self._field)])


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
