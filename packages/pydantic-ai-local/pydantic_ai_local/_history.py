"""Reading and adapting the history for a model that is easily led by it."""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import ModelMessage, RetryPromptPart, TextPart, ToolCallPart, ToolReturnPart


def with_answers_as_text(messages: list[ModelMessage], output_tools: Container[str | None]) -> list[ModelMessage]:
    """The history with earlier answers as the JSON text that the model wrote. It never sees those tools."""

    def adapted(message: ModelMessage) -> Iterator[Any]:
        for part in message.parts:
            if (
                not isinstance(part, (ToolCallPart, ToolReturnPart, RetryPromptPart))
                or part.tool_name not in output_tools
            ):
                yield part
            elif isinstance(part, ToolCallPart):
                yield TextPart(part.args_as_json_str())
            elif isinstance(part, RetryPromptPart):
                yield replace(part, tool_name=None)

    return [replace(message, parts=list(adapted(message))) for message in messages]


def is_going_in_circles(messages: list[ModelMessage]) -> bool:
    """Whether the last two rounds made the same calls and got the same results."""

    def gist(message: ModelMessage) -> Iterator[object]:
        for part in message.parts:
            if isinstance(part, ToolCallPart):
                yield part.tool_name, part.args
            else:
                yield part.model_response_str() if isinstance(part, ToolReturnPart) else part

    rounds = [list(gist(message)) for message in messages[-4:]]
    return len(rounds) == 4 and rounds[:2] == rounds[2:]
