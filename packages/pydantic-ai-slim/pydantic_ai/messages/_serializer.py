"""How pydantic tells the classes of a history apart, and lets each write its own JSON."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, cast

from pydantic import GetCoreSchemaHandler, TypeAdapter
from pydantic_core import SchemaSerializer, core_schema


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


def give_serializers(adapter: TypeAdapter[Any], *classes: type) -> None:
    """Make `pydantic_core.to_json` store these dataclasses as the adapter does."""
    for cls in classes:
        cls.__pydantic_serializer__ = _LazySerializer(adapter, cls)


class _LazySerializer:
    """Builds a class's serializer on first use, and leaves that in its own place."""

    def __init__(self, adapter: TypeAdapter[Any], cls: type) -> None:
        self._adapter, self._cls = adapter, cls

    def __get__(self, instance: object, owner: type) -> SchemaSerializer:
        if instance is None:
            raise AttributeError('__pydantic_serializer__')
        self._adapter.rebuild()
        whole: Any = self._adapter.core_schema  # taking from it costs far less than describing the class again
        own = next(node for node in _dicts_in(whole) if node.get('cls') is self._cls and node['type'] == 'dataclass')
        serializer = SchemaSerializer(whole | {'schema': own}, {'ser_json_bytes': 'base64'})
        self._cls.__pydantic_serializer__ = serializer
        return serializer


def _dicts_in(schema: Any) -> Iterator[Any]:
    queue = [schema]
    for node in queue:
        if isinstance(node, dict):
            yield node
            queue += cast(Any, node).values()
        elif isinstance(node, (list, tuple)):
            queue += cast(Any, node)
