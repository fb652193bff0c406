import pytest


@pytest.fixture(autouse=True)
def environment(no_real_keys, server, monkeypatch, tmp_path):
    monkeypatch.setenv('OPENAI_BASE_URL', f'{server.url}/v1')
    monkeypatch.setenv('PAI_MODEL', 'openai-chat:gpt-4o')
    monkeypatch.setenv('XDG_DATA_HOME', str(tmp_path / 'data'))
    monkeypatch.delenv('PAI_STORE', raising=False)


@pytest.fixture(autouse=True)
def deleted(monkeypatch, tmp_path):
    """Gives the paths that the `delete` tool has been run on."""
    log = tmp_path / 'deleted'
    log.touch()
    monkeypatch.setenv('DELETED', str(log))
    return lambda: log.read_text().splitlines()
