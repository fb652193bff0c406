"""The real default model, for any test that needs one."""

import asyncio
import functools

import pytest

from pydantic_ai.exceptions import ModelAPIError


@functools.cache
def _load():
    try:
        from pydantic_ai.models.local import LocalModel

        return asyncio.run(LocalModel().load())
    except (ImportError, ModelAPIError) as error:
        return error


@pytest.fixture
def llama():
    """The running server of the default model."""
    if isinstance(server := _load(), Exception):
        pytest.skip(f'The local model cannot be had: {server}')
    return server
