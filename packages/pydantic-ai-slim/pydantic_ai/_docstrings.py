"""Splits a docstring into a description and the descriptions of the parameters."""

from __future__ import annotations

import inspect
import re
from typing import Literal

DocstringFormat = Literal['google', 'numpy', 'sphinx', 'auto']

_TITLE = '(?:Args|Arguments|Parameters|Params|Keyword Args|Keyword Arguments|Other Parameters)'
_INDENTED = r'(?:\n+[ \t]+.*)'
# Only these sections go to the parser. The rest, such as "Raises", stays in the description as it was written.
_SECTIONS = {
    'numpy': re.compile(rf'^{_TITLE} *\n-+ *(?:\n+(?!.+\n-+ *$).+)+', re.MULTILINE),
    'google': re.compile(rf'^{_TITLE}: *{_INDENTED}+', re.MULTILINE),
    'sphinx': re.compile(rf'^:(?:param|parameter|arg|argument|key|keyword|type) .*{_INDENTED}*\n?', re.MULTILINE),
}


def split_docstring(docstring: str | None, style: DocstringFormat) -> tuple[str | None, dict[str, str]]:
    """The text without its parameter sections, and what those say of each parameter."""
    text = inspect.cleandoc(docstring or '')
    for name, section in _SECTIONS.items():
        if style in (name, 'auto') and (found := section.findall(text)) and (described := _parameters(found, name)):
            return re.sub(r'\n{3,}', '\n\n', section.sub('', text)).strip() or None, described
    return text or None, {}


def _parameters(sections: list[str], style: str) -> dict[str, str]:
    from docstring_parser import ParseError, google, numpydoc, rest

    if style == 'google':
        sections = ['Args:\n' + section.partition('\n')[2].lstrip('\n') for section in sections]
    parse = {'google': google.parse, 'numpy': numpydoc.parse, 'sphinx': rest.parse}[style]
    try:
        parameters = parse('Summary.\n\n' + '\n'.join(sections)).params
    except ParseError:
        return {}
    return {
        name.strip().lstrip('*'): parameter.description.strip()
        for parameter in parameters
        if parameter.description
        for name in parameter.arg_name.split(',')
    }
