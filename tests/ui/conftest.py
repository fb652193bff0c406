import pytest

from pydantic_ai.persistence import ConversationStore


@pytest.fixture
def store(tmp_path):
    store = ConversationStore(tmp_path / 'chats.db')
    yield store
    store.close()
