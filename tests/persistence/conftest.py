import glob
import os
import shutil
import socket
import subprocess
import tempfile
import uuid

import pytest

from pydantic_ai.persistence import ConversationStore


def free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return probe.getsockname()[1]


@pytest.fixture(scope='session')
def postgres():
    """The URL, without a database, of a server of our own."""
    pytest.importorskip('psycopg')
    found = [*glob.glob('/usr/lib/postgresql/*/bin/initdb'), shutil.which('initdb')]
    if not found[0]:
        pytest.skip('PostgreSQL is not installed')
    programs, folder, port = os.path.dirname(found[0]), tempfile.mkdtemp(), free_port()
    user = 'postgres' if os.geteuid() == 0 else None  # it refuses to run as root
    if user:
        shutil.chown(folder, user)

    def run(program, *args):
        command = [f'{programs}/{program}', '-D', folder, *args]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    run('initdb', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--no-sync')
    run('pg_ctl', '-l', f'{folder}/log', '-w', '-o', f'-h 127.0.0.1 -p {port} -k {folder}', 'start')
    yield f'postgresql://postgres@127.0.0.1:{port}'
    run('pg_ctl', '-m', 'immediate', 'stop')
    shutil.rmtree(folder)


@pytest.fixture(params=['sqlite', 'postgres'])
def url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == 'sqlite':
        return f'sqlite:///{tmp_path}/store.db'
    server, name = request.getfixturevalue('postgres'), f'db_{uuid.uuid4().hex}'
    import psycopg

    with psycopg.connect(f'{server}/postgres', autocommit=True) as connection:
        connection.execute(f'CREATE DATABASE {name}')
    return f'{server}/{name}'


@pytest.fixture
def store(url):
    store = ConversationStore(url)
    yield store
    store.close()
