"""Requests in the Chat Completions protocol."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, ClassVar

from ..._json import Json, as_object, dumps
from ...messages import (
    BinaryContent,
    CachePoint,
    FileUrl,
    ImageUrl,
    ModelMessage,
    ModelResponse,
    TextContent,
    ThinkingPart,
    ToolCallPart,
    UploadedFile,
    UserContent,
)
from ...native_tools import AbstractNativeTool, WebSearchTool
from ...tools import ToolDefinition
from .._assembler import Assembler
from .._files import as_text, labelled_files, unsupported
from .._parameters import ModelRequestParameters
from ..http import Decoder, HttpModel
from ._chat_decoder import REASONING_FIELDS, ChatDecoder
from ._schema import openai_schema
from ._settings import OpenAIChatModelSettings, with_reasoning

_OWN_SETTINGS = [key for key in OpenAIChatModelSettings.__annotations__ if key.startswith('openai_')]


class OpenAIChatModel(HttpModel):
    """A model on OpenAI's Chat Completions API, or on any server that imitates it."""

    default_provider = 'openai'
    settings_prefix = 'openai_'
    setting_fields: ClassVar[dict[str, str]] = {
        **{key: key for key in ('temperature', 'top_p', 'seed', 'presence_penalty', 'frequency_penalty')},
        **{key: key for key in ('logit_bias', 'service_tier')},
        **{key: key.removeprefix('openai_') for key in _OWN_SETTINGS},
        'stop_sequences': 'stop',
    }
    """The settings that go into the body as they are, and their names there."""
    supported_settings = frozenset({*setting_fields, 'max_tokens', 'tool_choice', 'parallel_tool_calls', 'thinking'})

    @classmethod
    def supported_native_tools(cls) -> frozenset[type[AbstractNativeTool]]:
        return frozenset({WebSearchTool})

    def supports_native(self, tool: AbstractNativeTool) -> bool:
        return super().supports_native(tool) and '-search' in self.model_name

    def can_fetch(self, file: FileUrl) -> bool:
        return isinstance(file, ImageUrl)

    def decoder(self, out: Assembler) -> Decoder:
        return ChatDecoder(out, self.profile.get('thinking_tags', ('', '')))

    def error_body(self, details: Json | str) -> Any:
        return details.get('error', details) if isinstance(details, dict) else details

    def encode(
        self, messages: list[ModelMessage], settings: Json, parameters: ModelRequestParameters, stream: bool
    ) -> tuple[str, Json]:
        body: Json = {
            'model': self.model_name,
            'messages': self.encode_messages(messages, parameters.instructions(messages)),
            'stream': stream,
        }
        if stream:
            body['stream_options'] = {'include_usage': True}
        if settings:
            settings = with_reasoning(self, settings)
            body.update((field, settings[key]) for key, field in self.setting_fields.items() if key in settings)
            if 'max_tokens' in settings:
                body[self.profile.get('openai_chat_max_tokens_field', 'max_completion_tokens')] = settings['max_tokens']
        tools, choice = parameters.tool_choice(settings, self.profile.get('supports_forced_tool_choice', True))
        if tools:
            body.update(tools=[self.encode_tool(tool) for tool in tools], tool_choice=choice)
            if 'parallel_tool_calls' in settings:
                body['parallel_tool_calls'] = settings['parallel_tool_calls']
        if parameters.output_mode == 'native' and (output := parameters.output_object):
            schema, strict = openai_schema(output.json_schema, output.strict)
            name = re.sub(r'[^\w-]', '_', output.name or 'result', flags=re.ASCII)[:64]
            described = {'description': output.description} if output.description else {}
            json_schema = {'name': name, 'schema': schema, 'strict': strict, **described}
            body['response_format'] = {'type': 'json_schema', 'json_schema': json_schema}
        elif parameters.output_mode == 'prompted' and self.profile.get('supports_json_object_output'):
            body['response_format'] = {'type': 'json_object'}
        for tool in parameters.native_tools:
            assert isinstance(tool, WebSearchTool)
            body['web_search_options'] = self._search_options(tool)
        return '/chat/completions', body

    def _search_options(self, tool: WebSearchTool) -> Json:
        self.check_options(tool, 'search_context_size', 'user_location')
        place = {'user_location': {'type': 'approximate', 'approximate': tool.user_location}}
        return {'search_context_size': tool.search_context_size, **(place if tool.user_location else {})}

    def encode_tool(self, tool: ToolDefinition) -> Json:
        """One entry of `tools`."""
        automatic = None if self.profile.get('openai_supports_strict_tool_definition') else False
        schema, strict = openai_schema(tool.parameters_json_schema, automatic if tool.strict is None else tool.strict)
        function: Json = {'name': tool.name, 'description': tool.description or '', 'parameters': schema}
        if strict:
            function['strict'] = True
        return {'type': 'function', 'function': function}

    def encode_messages(self, messages: list[ModelMessage], instructions: str | None) -> list[Json]:
        """The history. All system text goes into one first message, as strict chat templates demand."""
        system: list[str] = []
        encoded: list[Json] = []
        files: list[UserContent] = []
        for message in messages:
            if message.kind == 'response':
                if assistant := self.encode_response(message):
                    encoded.append(assistant)
                continue
            # Results must follow their calls at once, so what the user adds waits until they are all in.
            prompts: list[str | Sequence[UserContent]] = []
            for part in message.parts:
                if part.part_kind == 'tool-return':
                    text = part.model_response_str()
                    encoded.append({'role': 'tool', 'tool_call_id': self.call_id(part.tool_call_id), 'content': text})
                    if text is not part.content:
                        files += labelled_files(part)
                elif part.part_kind == 'user-prompt':
                    prompts.append(part.content)
                elif part.part_kind == 'system-prompt':
                    system.append(part.content)
                elif part.part_kind == 'retry-prompt' and part.tool_name is None:
                    prompts.append(part.model_response())
                elif part.part_kind == 'retry-prompt':
                    text = part.model_response()
                    encoded.append({'role': 'tool', 'tool_call_id': self.call_id(part.tool_call_id), 'content': text})
            if files:
                prompts, files = [files, *prompts], []
            for prompt in prompts:
                encoded.append({'role': 'user', 'content': self._content(prompt)})
        if text := '\n\n'.join(filter(None, [*system, instructions])):
            encoded.insert(0, {'role': self.profile.get('openai_system_prompt_role', 'system'), 'content': text})
        return encoded

    def call_id(self, id: str) -> str:
        """A call's id in a form that the provider accepts."""
        return id

    def encode_response(self, response: ModelResponse) -> Json | None:
        """An assistant message, or `None` if nothing in the response can be sent back."""
        message: Json = {'role': 'assistant', 'content': None}
        for part in response.parts:
            if part.part_kind == 'tool-call':
                message.setdefault('tool_calls', []).append(self._call(part))
            elif part.part_kind == 'text':
                message['content'] = response.text
            elif part.part_kind == 'thinking' and part.provider_name == self.system:
                self._add_thinking(message, part)
        return message if message['content'] or 'tool_calls' in message else None

    def _add_thinking(self, message: Json, part: ThinkingPart) -> None:
        """Reasoning goes back in the field that it came in."""
        if part.id in REASONING_FIELDS and part.content:
            message[part.id] = message.get(part.id, '') + part.content
        if part.provider_details and 'reasoning_details' in part.provider_details:
            message['reasoning_details'] = part.provider_details['reasoning_details']

    def _call(self, part: ToolCallPart) -> Json:
        arguments = part.args_as_json_str()
        if as_object(arguments) is None:  # many servers parse the history's arguments, and fail on bad ones
            arguments = dumps(part.args_as_dict()).decode()
        function = {'name': part.tool_name, 'arguments': arguments}
        call: Json = {'id': self.call_id(part.tool_call_id), 'type': 'function', 'function': function}
        if part.provider_details and part.provider_name == self.system and 'extra_content' in part.provider_details:
            call['extra_content'] = part.provider_details['extra_content']
        return call

    def _content(self, prompt: str | Sequence[UserContent]) -> str | list[Json]:
        if isinstance(prompt, str):
            return prompt
        return [self.encode_item(item) for item in prompt if not isinstance(item, CachePoint)]

    def encode_item(self, item: UserContent) -> Json:
        """One piece of a user's message."""
        if isinstance(item, (str, TextContent)):
            return {'type': 'text', 'text': item if isinstance(item, str) else item.content}
        if isinstance(item, ImageUrl) or (isinstance(item, BinaryContent) and item.is_image):
            image = {'url': item.url if isinstance(item, ImageUrl) else item.data_uri}
            if detail := (item.vendor_metadata or {}).get('detail'):
                image['detail'] = detail
            return {'type': 'image_url', 'image_url': image}
        if isinstance(item, UploadedFile) and item.provider_name == self.system:
            return {'type': 'file', 'file': {'file_id': item.file_id}}
        if isinstance(item, BinaryContent):
            if (text := as_text(item)) is not None:
                return {'type': 'text', 'text': text}
            if item.is_audio and item.format in ('wav', 'mp3'):
                return {'type': 'input_audio', 'input_audio': {'data': item.base64, 'format': item.format}}
            if item.is_document:
                return {
                    'type': 'file',
                    'file': {'file_data': item.data_uri, 'filename': f'{item.identifier}.{item.format}'},
                }
        raise unsupported(item, self)
