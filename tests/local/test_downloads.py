"""Downloads, from a stand-in for the hub on loopback. The hub's client reads its address at import, hence processes."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pydantic_ai import Agent
from pydantic_ai.exceptions import UserError
from pydantic_ai.models.local import LocalModel

COMMIT = 'a' * 40
LOAD = """
import asyncio, sys
from pydantic_ai.models.local import LocalModel
for name in sys.argv[1:]:
    try:
        print(asyncio.run(LocalModel(name).load()).path)
    except Exception as error:
        print(type(error).__name__, *str(error).split())
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.asked.append((self.command, self.path))
        files, name = self.server.files, self.path.split('/', 5)[-1]
        if self.path.startswith('/api/models/acme/'):
            listing = [{'rfilename': file} for file in files if 'empty' not in self.path]
            body = json.dumps({'id': 'acme/tiny', 'sha': COMMIT, 'siblings': listing}).encode()
        elif (body := files.get(name)) is None:
            return self.send_error(404)
        self.send_response(200)
        self.send_header('content-length', str(len(body)))
        self.send_header('etag', hashlib.sha256(body).hexdigest())
        self.send_header('x-repo-commit', COMMIT)
        self.end_headers()
        if self.command == 'GET':
            self.server.before_sending(name)
            self.wfile.write(body)

    do_GET = do_HEAD

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(('127.0.0.1', 0), Hub) as server:
        server.files, server.asked, server.before_sending = {}, [], lambda name: None
        server.handle_error = lambda *args: None
        server.cache = tmp_path / 'cache'
        environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith('HF_')},
            'HF_ENDPOINT': f'http://127.0.0.1:{server.server_port}',
            'HF_HOME': str(tmp_path / 'hf'),
            'PYDANTIC_AI_LOCAL_CACHE': str(server.cache),
            'no_proxy': '127.0.0.1',
        }
        server.start = lambda *names: subprocess.Popen(
            [sys.executable, '-c', LOAD, *names], env=environment, stdout=subprocess.PIPE, text=True, cwd=tmp_path
        )
        server.load = lambda *names: server.start(*names).communicate()[0].splitlines()
        server.downloads = lambda: [
            path.split('/')[-1] for verb, path in server.asked if verb == 'GET' and '/resolve/' in path
        ]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_name_picks_its_file_which_is_downloaded_once(hub):
    shards = ['big/t-F16-00001-of-00002.gguf', 'big/t-F16-00002-of-00002.gguf']
    files = ['t.Q4_K_M.gguf', 't.Q4_K.gguf', 't-q8_0.gguf', 't-BF16.gguf', 'mmproj-F16.gguf', 'README.md', *shards]
    hub.files = {file: file.encode() for file in files}
    picks = {
        'acme/tiny': 't.Q4_K_M.gguf',
        'acme/tiny:Q8_0': 't-q8_0.gguf',
        'hf.co/acme/tiny:q4_k': 't.Q4_K.gguf',
        'acme/tiny:F16': shards[0],
        'acme/tiny/t-BF16.gguf': 't-BF16.gguf',
        'https://huggingface.co/acme/tiny/resolve/main/t-q8_0.gguf?download=true': 't-q8_0.gguf',
    }
    first = hub.load(*picks)
    for line, file in zip(first, picks.values(), strict=True):
        assert line.endswith(f'{file} is not a GGUF file')  # they are stand-ins
    assert len(hub.downloads()) == len(set(hub.downloads())) == 6
    hub.asked.clear()
    assert (hub.load(*picks), hub.asked) == (first, [])


def test_a_repository_that_will_not_do_is_explained(hub):
    hub.files = {'a-Q2_K.gguf': b'a', 'b-Q2_K.gguf': b'b'}
    several, absent, empty, unknown = hub.load('acme/tiny', 'acme/tiny:Q9', 'acme/empty', 'nobody/nothing')
    assert 'several models' in several and 'a-Q2_K.gguf, b-Q2_K.gguf' in several
    assert "has no 'Q9'" in absent
    assert 'holds no GGUF file' in empty
    assert unknown.startswith("ModelAPIError Could not get the local model 'nobody/nothing'") and '404' in unknown
    assert hub.downloads() == []


def tiny_default_model():
    """The default model's files, with a network far too small to load."""
    sizes = 'num_hidden_layers max_position_embeddings hidden_size intermediate_size num_attention_heads'.split()  # noqa: SIM905
    config = dict.fromkeys([*sizes, 'num_key_value_heads', 'bos_token_id', 'eos_token_id'], 1)
    tokenizer = {'model': {'vocab': {'a': 0, 'b': 1}, 'merges': ['a b']}, 'added_tokens': []}
    index = json.dumps({'model.norm.weight': {'shape': [32], 'data_offsets': [0, 64]}}).encode()
    return {
        'config.json': json.dumps({**config, 'rope_theta': 1.0, 'rms_norm_eps': 0.1}).encode(),
        'tokenizer.json': json.dumps(tokenizer).encode(),
        'model.safetensors': len(index).to_bytes(8, 'little') + index + bytes(64),
    }


def test_a_killed_download_leaves_no_model_and_rival_processes_then_share_one(hub):
    hub.files, reached, killed = tiny_default_model(), threading.Event(), threading.Event()
    hub.before_sending = lambda name: name == 'model.safetensors' and (reached.set(), killed.wait(120))
    with hub.start('default') as victim:
        assert reached.wait(120)
        victim.kill()
    killed.set()
    assert list(hub.cache.glob('*.gguf')) == []
    hub.asked.clear()
    outputs = [process.communicate()[0] for process in [hub.start(name) for name in ('default', '', 'default')]]
    [model] = hub.cache.glob('*.gguf')
    assert all(f'UserError llama.cpp could not load {model}' in output for output in outputs)
    assert hub.downloads().count('model.safetensors') == 1
    assert {file.suffix for file in hub.cache.iterdir()} <= {'.gguf', '.lock'}


@pytest.mark.parametrize(
    'name', ['missing.gguf', 'models/missing.gguf', 'models/small/missing.gguf', '/no/such/file', '~/x.gguf', 'llama3']
)
def test_a_mistyped_path_is_not_taken_for_a_repository(name, tmp_path, monkeypatch):
    (tmp_path / 'models' / 'small').mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match='There is no file'):
        Agent(f'local:{name}')


async def test_a_failed_load_is_tried_again(tmp_path, llama):
    path = tmp_path / 'my model.gguf'
    path.write_text('<html>Not found</html>')
    model = LocalModel(path, context_size=256)
    with pytest.raises(UserError, match='not a GGUF file'):
        await model.load()
    path.unlink()
    path.symlink_to(llama.path)
    assert (await model.load()).supports_tools  # a ChatML template without tools is replaced by one with them
