"""Hugging Face."""

from __future__ import annotations

from ._compatible import CompatibleProvider


class HuggingFaceProvider(CompatibleProvider):
    """The router of Inference Providers. A name such as `org/model:together` picks who serves the model."""

    name = 'huggingface'
    default_base_url = 'https://router.huggingface.co/v1'
    url_variable = 'HUGGINGFACE_BASE_URL'
    key_variables = ('HF_TOKEN',)
