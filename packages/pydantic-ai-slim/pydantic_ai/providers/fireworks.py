"""Fireworks AI."""

from __future__ import annotations

from ._compatible import CompatibleProvider


class FireworksProvider(CompatibleProvider):
    """Fireworks AI's inference API."""

    name = 'fireworks'
    default_base_url = 'https://api.fireworks.ai/inference/v1'
    url_variable = 'FIREWORKS_BASE_URL'
    key_variables = ('FIREWORKS_API_KEY',)
    default_path = '/inference/v1'
