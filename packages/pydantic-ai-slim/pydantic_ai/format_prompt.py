"""Writes data as XML, which models read well in a prompt."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterable, Mapping
from typing import Any, cast
from xml.etree import ElementTree

from pydantic import BaseModel
from pydantic_core import to_jsonable_python


def format_as_xml(
    obj: Any, root_tag: str | None = None, item_tag: str = 'item', none_str: str = 'null', indent: str | None = '  '
) -> str:
    """Format mappings, sequences, models, dataclasses and scalars. Text is escaped, in keys too."""

    def element(value: Any, tag: str | None) -> ElementTree.Element:
        is_record = isinstance(value, BaseModel) or dataclasses.is_dataclass(value)
        node = ElementTree.Element(re.sub(r'[^\w.:-]', '_', tag or (type(value).__name__ if is_record else item_tag)))
        if isinstance(value, BaseModel):
            value = {name: getattr(value, name) for name in value.model_dump()}
        elif is_record:
            value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        if isinstance(value, Mapping):
            node.extend([element(item, str(key)) for key, item in cast('Mapping[Any, Any]', value).items()])
        elif isinstance(value, Iterable) and not isinstance(value, (str, bytes)):
            node.extend([element(item, None) for item in cast('Iterable[Any]', value)])
        else:
            node.text = none_str if value is None else str(to_jsonable_python(value))
        return node

    root = element(obj, root_tag)
    nodes = list(root) if root_tag is None and root.text is None else [root]
    for node in nodes if indent is not None else ():
        ElementTree.indent(node, indent or '')
    return ('' if indent is None else '\n').join(ElementTree.tostring(node, encoding='unicode') for node in nodes)
