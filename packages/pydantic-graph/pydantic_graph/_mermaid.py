"""Draws a graph in Mermaid's state diagram language."""

from __future__ import annotations

import json
import re
from typing import Literal, get_args

from ._wiring import AnyNode, Wiring, unused_id
from .decision import Decision
from .join import Join
from .node import EndNode, Fork, StartNode
from .step import Step

Direction = Literal['TB', 'LR', 'RL', 'BT']

_KEYWORDS = 'state|statediagram|note|end|as|class|classdef|style|click|href|default|scale|hide|acctitle|accdescr|root'
_PLAIN_ID = re.compile(rf'(?!(?:{_KEYWORDS}|.*direction)$)[a-z_]\w*', re.ASCII | re.IGNORECASE)
# Mermaid finds `direction LR` and `end note` anywhere in a line, so the last letter of those words is escaped too.
_SYNTAX = re.compile(r"[^\w ,.?!'/()-]|^-|_(?!\w)|(?<!\w)_|(?<=directio)n|(?<=end not)e", re.IGNORECASE)


def diagram(wiring: Wiring, order: list[str], title: str | None, direction: Direction | None) -> str:
    """The diagram's source. Ids, labels and notes are shown as text, whatever they hold."""
    if direction not in (None, *get_args(Direction)):
        raise ValueError(f'`direction` must be one of {get_args(Direction)}, not {direction!r}')
    names = {StartNode.id: '[*]', EndNode.id: '[*]'}
    body = [f'direction {direction}'] if direction else []
    for number, id in enumerate(order):
        if id not in names:
            names[id] = id if _PLAIN_ID.fullmatch(id) else unused_id(f'node{number}', wiring.nodes)
            body += _declaration(wiring.nodes[id], names[id])
    body.append('')
    for id in order:
        for path in wiring.edges_from(id):
            body.append(f'{names[id]} --> {names[path.destination]}{_caption(path.label)}')
    heading = ['---', f'title: {_yaml(title)}', '---'] if title else []
    return '\n'.join([*heading, 'stateDiagram-v2', *(line and f'  {line}' for line in body)])


def _declaration(node: AnyNode, name: str) -> list[str]:
    if isinstance(node, Decision):
        note = [f'note right of {name}', f'  {_text(node.note)}', 'end note'] if node.note else []
        return [f'state {name} <<choice>>', *note]
    if isinstance(node, (Fork, Join)):
        return [f'state {name} <<{"fork" if isinstance(node, Fork) else "join"}>>']
    assert isinstance(node, Step)
    return [name + _caption(node.label or (node.id if name != node.id else None))]


def _caption(text: str | None) -> str:
    return f': {_text(text)}' if text and text.strip() else ''


def _text(text: str) -> str:
    return _SYNTAX.sub(lambda found: f'#{ord(found[0])};', ' '.join(text.split()))


def _yaml(title: str) -> str:
    if re.fullmatch(r'(?!(?:true|false|null)$)[a-z][\w ]*', title, re.IGNORECASE):
        return title
    return re.sub('[<>%#]', lambda found: f'\\u{ord(found[0]):04x}', json.dumps(title))
