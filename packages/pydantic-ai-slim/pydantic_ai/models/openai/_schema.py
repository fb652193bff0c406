"""Schemas for OpenAI's strict mode, in which the model cannot write anything that does not fit."""

from __future__ import annotations

from ..._json import Json
from ...exceptions import UserError
from .._schemas import move_to_description, rewritten, subschemas

_REFUSED = (
    *('default', 'minLength', 'maxLength', 'uniqueItems', 'contains', 'minContains', 'maxContains'),
    *('minProperties', 'maxProperties', 'propertyNames', 'dependentRequired', 'not', 'if', 'then', 'else'),
)
_FORMATS = ('date-time', 'time', 'date', 'duration', 'email', 'hostname', 'ipv4', 'ipv6', 'uuid')
_TYPED = ('type', 'anyOf', '$ref', 'enum', 'const')


def openai_schema(schema: Json, strict: bool | None) -> tuple[Json, bool]:
    """The schema to send, and whether it is strict. With `None`, it is if that leaves its meaning as it was."""
    return rewritten(schema, _rewrite, strict)


def _rewrite(schema: Json, strict: bool | None) -> tuple[Json, bool]:
    schema.setdefault('properties', {})
    for node in subschemas(schema):
        for key in 'title', '$schema':
            node.pop(key, None)
        if '$ref' in node and len(node) > 1 and node is not schema:
            node['anyOf'] = [{'$ref': node.pop('$ref')}]  # a reference may have no siblings
    if strict is False or (strict is None and not all(map(_fits, subschemas(schema)))):
        return schema, False
    for node in subschemas(schema):
        _tighten(node)
    return schema, True


def _is_open(node: Json) -> bool:
    """Whether it is an object whose keys are not listed."""
    extra = node.get('additionalProperties', 'properties' not in node)
    return node.get('type') == 'object' and (extra is not False or 'patternProperties' in node)


def _fits(node: Json) -> bool:
    return (
        not _is_open(node)
        and any(key in node for key in _TYPED)
        and not any(key in node for key in (*_REFUSED, 'oneOf', 'allOf', 'prefixItems'))
        and node.get('format', 'date') in _FORMATS
        and '(?' not in node.get('pattern', '')
        and (node.get('type') != 'array' or 'items' in node)
        and set(node.get('properties', ())) <= set(node.get('required', ()))
    )


def _tighten(node: Json) -> None:
    if _is_open(node) and not node.get('properties'):
        raise UserError('Strict mode cannot express a dict with free keys. Use a model, or `strict=False`.')
    node.pop('discriminator', None)
    if 'oneOf' in node:
        node['anyOf'] = node.pop('oneOf')
    move_to_description(node, _REFUSED if node.get('format', 'date') in _FORMATS else (*_REFUSED, 'format'))
    if node.get('type') == 'object':
        node.update(additionalProperties=False, required=list(node.setdefault('properties', {})))
