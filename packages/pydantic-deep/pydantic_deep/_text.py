"""Files as the model sees them: lines that end in LF, with bytes that are not UTF-8 shown as Latin-1."""

from __future__ import annotations

import io
import os
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, count
from typing import BinaryIO

from ._errors import WorkspaceError

BLOCK = 1 << 18
MAX_OUTPUT = 40_000
MAX_LINE = 2000
MAX_EDITED = 20_000_000
_STRAY_BYTE = re.compile('[\udc80-\udcff]')
_LINE = re.compile('[^\n]*\n|[^\n]+')


def shown(raw: str) -> str:
    """Text that was decoded with `surrogateescape`, as the model sees it."""
    text = raw.replace('\r\n', '\n')
    return text if text.isascii() else _STRAY_BYTE.sub(lambda byte: chr(ord(byte[0]) - 0xDC00), text)


def as_text(file: BinaryIO) -> io.TextIOWrapper:
    """The rest of a file, in a form that `shown` takes."""
    return io.TextIOWrapper(file, 'utf-8-sig', 'surrogateescape', newline='\n')


def refuse_binary(file: BinaryIO) -> None:
    """Raise if the file starts like one that is not text."""
    if b'\0' in file.read(8192):
        raise WorkspaceError(f'This is a binary file of {file.seek(0, os.SEEK_END)} bytes, or text in UTF-16.')
    file.seek(0)


def take(lines: Iterable[str], limit: int) -> tuple[list[str], bool]:
    """As many lines as one result may hold, and whether there were more."""
    taken, size = list[str](), 0
    for line in lines:
        size += len(line) + 1
        if len(taken) >= limit or size > MAX_OUTPUT:
            return taken, True
        taken.append(line)
    return taken, False


def read_page(file: BinaryIO, offset: int, limit: int, column: int = 0, *, numbered: bool = True) -> str:
    """Some lines of a file, and how to get the next. Memory does not depend on the file's size."""
    refuse_binary(file)
    _skip_lines(file, offset)
    with as_text(file) as text:
        lines = _lines(text, column)
        page, more = take((f'{n}\t{line}' for n, line in enumerate(lines, offset + 1)) if numbered else lines, limit)
    if not page:
        return f'The file has no more than {offset} lines.' if offset else 'The file is empty.'
    return '\n'.join([*page, f'[There is more. Continue with offset={offset + len(page)}.]'] if more else page)


def _skip_lines(file: BinaryIO, lines: int) -> None:
    while lines and (block := file.read(BLOCK)):
        if (found := block.count(b'\n')) >= lines:
            file.seek(-len(block.split(b'\n', lines)[-1]), os.SEEK_CUR)
            return
        lines -= found


def _lines(text: io.TextIOWrapper, column: int) -> Iterator[str]:
    while True:
        line, position = '', 0
        while piece := text.readline(BLOCK):
            line += piece[max(0, column - position) : max(0, column + MAX_LINE + 2 - position)]
            position += len(piece)
            if piece[-1] == '\n':
                break
        if not position:
            return
        line = shown(line).removesuffix('\n')
        if len(line) > MAX_LINE:
            line = f'{line[:MAX_LINE]}[The line goes on. Continue with column={column + MAX_LINE}.]'
        yield line


def replace(data: bytes, old: str, new: str, replace_all: bool) -> tuple[bytes, int]:
    """Replace text as it is shown. Gives the new bytes, and how many places changed."""
    _check_size(len(data))
    raw = data.decode(errors='surrogateescape')
    text = shown(raw)
    if '\r\n' not in old or old not in text:  # a CRLF is shown only where the file has a second CR
        old, new = shown(old), shown(new)
    if not old:
        raise WorkspaceError('`old_string` is empty. Give the text to replace, or use write_file.')
    if old == new:
        raise WorkspaceError('`old_string` and `new_string` are the same.')
    starts = _places(text, old, replace_all)
    _check_size(len(data) + len(starts) * (len(new) - len(old)))
    # The shown text lacks the CR of each CRLF. These are the positions, in it, of the LFs that had one.
    crlfs = [found.start() - before for before, found in enumerate(re.finditer('\r\n', raw))]
    stray_bytes = len(data) - len(raw.encode(errors='ignore'))
    encoding = 'latin-1' if stray_bytes > len(data) - len(raw) else 'utf-8'
    newline = '\r\n' if 2 * len(crlfs) > raw.count('\n') else '\n'

    # What the two texts start and end with is not touched at all.
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    inserted = _LINE.findall(new[head : len(new) - tail])
    pieces, done = list[bytes](), 0
    for start in starts:
        begin, end = (at + bisect_left(crlfs, at) for at in (start + head, start + len(old) - tail))
        pieces.append(_original(raw[done:begin]))
        kept = {shown(line): _original(line) for line in _LINE.findall(raw, begin, end)}
        pieces += (kept.get(line) or _encode(line.replace('\n', newline), encoding) for line in inserted)
        done = end
    return b''.join([*pieces, _original(raw[done:])]), len(starts)


def _shared_start(first: str, second: str) -> int:
    length = min(len(first), len(second))
    return next((at for at in range(length) if first[at] != second[at]), length)


def _check_size(size: int) -> None:
    if size > MAX_EDITED:
        raise WorkspaceError(f'A file must have at most {MAX_EDITED} bytes, before an edit and after it.')


def _places(text: str, old: str, replace_all: bool) -> list[int]:
    first = text.find(old)
    if first < 0:
        raise WorkspaceError('`old_string` is not in the file. Copy it from read_file, without the line numbers.')
    if replace_all:
        ends = accumulate(map(len, text.split(old)[:-1]))
        return [end + skipped for end, skipped in zip(ends, count(0, len(old)))]
    if (second := text.find(old, first + 1)) >= 0:
        lines = ' and '.join(str(text.count('\n', 0, at) + 1) for at in (first, second))
        raise WorkspaceError(
            f'`old_string` is ambiguous: it occurs {max(2, text.count(old))} times, first on lines {lines}. '
            'Include more of the text around it, or set `replace_all`.'
        )
    return [first]


def _original(raw: str) -> bytes:
    return raw.encode(errors='surrogateescape')


def _encode(text: str, encoding: str) -> bytes:
    try:
        return text.encode(encoding)
    except UnicodeEncodeError as error:
        raise WorkspaceError(f'The file is in {encoding}, which cannot hold {text[error.start]!r}.') from None
