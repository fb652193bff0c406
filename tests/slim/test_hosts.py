"""Hosts of OpenAI's protocols. Requests to their public addresses end in a mock transport."""

import importlib
import json

import httpx
import pytest

from pydantic_ai.exceptions import UnsupportedSettingWarning, UserError
from pydantic_ai.messages import CachePoint, ModelRequest, ModelResponse, ToolCallPart, ToolReturnPart
from pydantic_ai.models import infer_model
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.litellm import LiteLLMProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from tests.slim.openai_support import WEATHER, ask, checked, document, model_on, user
from tests.support import API_KEY, chat

pytestmark = pytest.mark.filterwarnings('error::pydantic_ai.exceptions.UnsupportedSettingWarning')
HOSTED = [
    ('cerebras', 'Cerebras', 'CEREBRAS_API_KEY', 'https://api.cerebras.ai/v1/chat/completions'),
    ('deepseek', 'DeepSeek', 'DEEPSEEK_API_KEY', 'https://api.deepseek.com/chat/completions'),
    ('fireworks', 'Fireworks', 'FIREWORKS_API_KEY', 'https://api.fireworks.ai/inference/v1/chat/completions'),
    ('groq', 'Groq', 'GROQ_API_KEY', 'https://api.groq.com/openai/v1/chat/completions'),
    ('huggingface', 'HuggingFace', 'HF_TOKEN', 'https://router.huggingface.co/v1/chat/completions'),
    ('mistral', 'Mistral', 'MISTRAL_API_KEY', 'https://api.mistral.ai/v1/chat/completions'),
    ('moonshotai', 'MoonshotAI', 'MOONSHOTAI_API_KEY', 'https://api.moonshot.ai/v1/chat/completions'),
    ('openai', 'OpenAI', 'OPENAI_API_KEY', 'https://api.openai.com/v1/chat/completions'),
    ('openrouter', 'OpenRouter', 'OPENROUTER_API_KEY', 'https://openrouter.ai/api/v1/chat/completions'),
    ('together', 'Together', 'TOGETHER_API_KEY', 'https://api.together.xyz/v1/chat/completions'),
    ('xai', 'Xai', 'XAI_API_KEY', 'https://api.x.ai/v1/responses'),
]


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in 'HF_TOKEN', 'AZURE_OPENAI_ENDPOINT', 'OPENAI_API_VERSION':
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
async def client():
    def answer(request):
        mock.request = request
        return httpx.Response(200, json={**document('Hello'), 'choices': [{'message': {'content': 'Hello'}}]})

    async with httpx.AsyncClient(transport=httpx.MockTransport(answer)) as mock:
        yield mock


@pytest.mark.parametrize(('prefix', 'name', 'variable', 'url'), HOSTED)
async def test_address_and_key(monkeypatch, client, prefix, name, variable, url):
    with pytest.raises(UserError, match=f'`{variable}`.*{name}Provider'):
        infer_model(f'{prefix}:m')
    monkeypatch.setenv(variable, API_KEY)
    provider = getattr(importlib.import_module(f'pydantic_ai.providers.{prefix}'), f'{name}Provider')
    assert type(infer_model(f'{prefix}:m').provider) is provider
    model = infer_model(f'{prefix}:org/m:free', lambda _: provider(http_client=client))
    response = await ask(model)
    assert (client.request.url, client.request.headers['authorization']) == (url, f'Bearer {API_KEY}')
    assert (json.loads(client.request.content)['model'], response.provider_name) == ('org/m:free', prefix)
    assert API_KEY not in repr((model, model.provider, response))


@pytest.mark.parametrize('prefix', ['ollama', 'vllm', 'litellm'])
@pytest.mark.parametrize('suffix', ['', '/', '/v1', '/v1/ '])
async def test_own_servers_need_an_address_and_never_get_the_openai_key(monkeypatch, server, prefix, suffix):
    monkeypatch.setenv('OPENAI_API_KEY', API_KEY)
    with pytest.raises(UserError, match=f'{prefix.upper()}_BASE_URL'):
        infer_model(f'{prefix}:m')
    monkeypatch.setenv(f'{prefix.upper()}_BASE_URL', server.play(chat('Hello')).url + suffix)
    assert (await ask(infer_model(f'{prefix}:m'), settings={'max_tokens': 5})).text == 'Hello'
    assert (server.requests[0].path, server.sent['max_tokens']) == ('/v1/chat/completions', 5)
    assert 'authorization' not in server.requests[0].headers


def test_litellm_takes_api_base():
    assert LiteLLMProvider(api_base='http://proxy.example/x').base_url == 'http://proxy.example/x'


@pytest.mark.parametrize(
    ('name', 'hint'), [('gpt-4o', "'openai:gpt-4o'"), ('grok:m', "Did you mean 'groq'"), ('zzz:m', 'openrouter')]
)
def test_a_wrong_model_string_says_what_to_do(name, hint):
    with pytest.raises(UserError, match=hint):
        infer_model(name)


DATED = '/openai/deployments/{}/chat/completions?api-version=2024-10-21'


@pytest.mark.parametrize(
    ('name', 'path', 'version', 'expected'),
    [
        ('azure:gpt-4o', '/', None, '/openai/v1/chat/completions'),
        ('azure:gpt-5', '/openai/v1/', None, '/openai/v1/responses'),
        ('azure:gpt-5', '/openai/v1/responses', 'preview', '/openai/v1/responses?api-version=preview'),
        ('azure:gpt-5', '', '2024-10-21', DATED.format('gpt-5')),
        ('azure:my chat', DATED.format('x'), None, DATED.format('my%20chat')),
        ('azure-responses:mine', '', '2025-04-01', '/openai/responses?api-version=2025-04-01'),
    ],
)
async def test_azure(client, name, path, version, expected):
    host = 'https://openai-prod.example'
    provider = AzureProvider(azure_endpoint=host + path, api_version=version, api_key=API_KEY, http_client=client)
    assert (await ask(infer_model(name, lambda _: provider))).text == 'Hello'
    assert (str(client.request.url), client.request.headers['api-key']) == (host + expected, API_KEY)


async def test_azure_from_the_environment(monkeypatch, server):
    with pytest.raises(UserError, match=r'AZURE_OPENAI_ENDPOINT.*azure_endpoint'):
        infer_model('azure:m')
    monkeypatch.setenv('AZURE_OPENAI_ENDPOINT', server.play(chat('Hello')).url)
    with pytest.raises(UserError, match='AZURE_OPENAI_API_KEY'):
        infer_model('azure:m')
    monkeypatch.setenv('AZURE_OPENAI_API_KEY', API_KEY)
    monkeypatch.setenv('OPENAI_API_VERSION', '2024-10-21')
    await ask(infer_model('azure:m'))
    assert server.requests[0].path == DATED.format('m')


@pytest.mark.parametrize(
    ('name', 'settings', 'fields'),
    [
        ('openrouter:a/b', {'thinking': 'high'}, {'reasoning': {'effort': 'high'}}),
        ('openrouter:a/b', {'openrouter_models': ['c/d'], 'top_k': 2}, {'models': ['c/d'], 'top_k': 2}),
        ('deepseek:deepseek-v4-flash', {'thinking': False}, {'thinking': {'type': 'disabled'}}),
        ('moonshotai:kimi-k2.5', {'thinking': True}, {'thinking': {'type': 'enabled'}}),
        ('groq:openai/gpt-oss-120b', {'thinking': 'max'}, {'reasoning_effort': 'high'}),
        ('groq:qwen/qwen3-32b', {'thinking': True, 'groq_reasoning_format': 'raw'}, {'reasoning_format': 'raw'}),
        ('cerebras:zai-glm-4.7', {'thinking': False}, {'reasoning_effort': 'none'}),
    ],
)
async def test_each_host_spells_its_settings(server, name, settings, fields):
    await ask(model_on(server.play(chat('Hello')), name), settings=settings)
    assert {key: value for key, value in server.sent.items() if key not in ('model', 'messages', 'stream')} == fields


async def test_a_setting_that_the_host_lacks_warns(server):
    with pytest.warns(UnsupportedSettingWarning, match='cerebras_other'):
        await ask(model_on(server.play(chat('Hello')), 'cerebras:m'), settings={'cerebras_other': 1})


async def test_openrouter_cache_points_and_app(server):
    provider = OpenRouterProvider(server.play(chat('Hello')).url, API_KEY, app_title='Shop')
    await ask(OpenAIChatModel('anthropic/claude', provider=provider), [user('Long', CachePoint(ttl='1h'))])
    assert server.sent['messages'][0]['content'][0]['cache_control'] == {'type': 'ephemeral', 'ttl': '1h'}
    assert server.requests[0].headers['x-title'] == 'Shop'


async def test_deepseek_while_it_thinks(server):
    history = [user('Hi'), ModelResponse([ToolCallPart('f', {}, 'a')]), ModelRequest([ToolReturnPart('f', 1, 'a')])]
    model = model_on(server.play(chat('Hello')), 'deepseek:deepseek-reasoner')
    await ask(model, history, output_tools=[WEATHER], allow_text_output=False)
    assert (server.sent['tool_choice'], server.sent['messages'][1]['reasoning_content']) == ('auto', '')


async def test_chat_settings_fit_the_sdk(server):
    settings = {'max_tokens': 5, 'thinking': 'low', 'openai_prompt_cache_options': {'mode': 'explicit'}}
    model = model_on(server.play(chat('Hello')), 'openai-chat:gpt-5.6')
    await ask(model, [user('Long', CachePoint())], settings, stream=True, function_tools=[WEATHER])
    assert checked(server.sent, 'chat')['messages'][0]['content'][0]['prompt_cache_breakpoint'] == {'mode': 'explicit'}
    await ask(model, settings={'openai_continuous_usage_stats': True}, stream=True)
    assert server.sent['stream_options'] == {'include_usage': True, 'continuous_usage_stats': True}
