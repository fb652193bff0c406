"""vLLM."""

from __future__ import annotations

from ._compatible import CompatibleProvider


class VLLMProvider(CompatibleProvider):
    """A vLLM server, such as `http://localhost:8000`."""

    name = 'vllm'
    url_variable = 'VLLM_BASE_URL'
    key_variables = ('VLLM_API_KEY',)
