"""MCP's content as the core's."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast

from mcp import types
from pydantic_core import to_json

from pydantic_ai.messages import (
    BinaryContent,
    FilePart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextContent,
    TextPart,
    UserPromptPart,
)

ToolResult: TypeAlias = Any
"""Text, JSON data, a `BinaryContent`, or a list of those."""


@dataclass
class PromptMessage:
    """One message of a server's prompt."""

    role: Literal['user', 'assistant']
    content: TextContent | BinaryContent


@dataclass
class PromptResult:
    """A server's prompt, with its arguments filled in."""

    messages: list[PromptMessage]
    description: str | None = None
    metadata: dict[str, Any] | None = None

    def to_messages(self) -> list[ModelMessage]:
        """The prompt as a `message_history`."""
        return as_history(self.messages)


def from_block(block: Any) -> str | BinaryContent | dict[str, Any]:
    """One block of a result, or one part of a resource. A link is not fetched."""
    match block:
        case types.TextContent() | types.TextResourceContents():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _file(block.data, block.mime_type)
        case types.BlobResourceContents():
            return _file(block.blob, block.mime_type)
        case types.EmbeddedResource():
            return from_block(block.resource)
        case _:
            return block.model_dump(mode='json', exclude_none=True, exclude={'meta', 'icons', 'annotations'})


def _file(data: str, media_type: str | None) -> BinaryContent:
    try:
        return BinaryContent.from_base64(data, media_type=media_type or 'application/octet-stream')
    except ValueError:
        raise ValueError('a file is not valid base64') from None


def one_or_all(items: list[Any]) -> Any:
    """A lone item without its list."""
    return items[0] if len(items) == 1 else items or ''


def from_result(result: types.CallToolResult) -> ToolResult:
    """What a tool returned. Structured content takes the place of the text, which is meant to repeat it."""
    structured: Any = result.structured_content
    if structured is None:
        return one_or_all([from_block(block) for block in result.content])
    if isinstance(structured, dict) and cast('dict[str, Any]', structured).keys() == {'result'}:
        structured = cast(Any, structured['result'])  # how the SDKs wrap a value that is not an object
    if all(block.type == 'text' for block in result.content):
        return cast(Any, structured)
    items, written = [from_block(block) for block in result.content], to_json(structured).decode()
    if any(isinstance(item, BinaryContent) and item.base64 in written for item in items):
        return one_or_all(items)  # the structured content would show the model the file again, as base64
    return [structured, *(item for item, block in zip(items, result.content, strict=True) if block.type != 'text')]


def error_text(result: types.CallToolResult) -> str:
    """What a failed tool said."""
    text = '\n'.join(block.text for block in result.content if block.type == 'text')
    return text or (to_json(result.structured_content).decode() if result.structured_content else 'The tool failed.')


def prompt_message(role: Literal['user', 'assistant'], block: Any) -> PromptMessage:
    """One block of a prompt or of a sampling request."""
    content = from_block(block)
    if isinstance(content, BinaryContent):
        return PromptMessage(role, content)
    return PromptMessage(role, TextContent(content if isinstance(content, str) else to_json(content).decode()))


def as_history(messages: Iterable[PromptMessage]) -> list[ModelMessage]:
    """The messages as a model is sent them."""
    history: list[ModelMessage] = []
    for message in messages:
        content = message.content.content if isinstance(message.content, TextContent) else message.content
        if message.role == 'user':
            prompt: str | Sequence[BinaryContent] = content if isinstance(content, str) else [content]
            history.append(ModelRequest([UserPromptPart(prompt)]))
        else:
            history.append(ModelResponse([TextPart(content) if isinstance(content, str) else FilePart(content)]))
    return history
