"""Starts PostgreSQL and Temporal on free loopback ports, for tests and benchmarks."""

import glob
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(('127.0.0.1', 0))
        return probe.getsockname()[1]


@contextmanager
def postgres_server():
    """Gives its URL, without a database."""
    found = [*glob.glob('/usr/lib/postgresql/*/bin/initdb'), shutil.which('initdb')]
    if not found[0]:
        pytest.skip('PostgreSQL is not installed')
    programs, port = os.path.dirname(found[0]), free_port()
    user = 'postgres' if os.geteuid() == 0 else None  # it refuses to run as root

    def run(program, *args):
        command = [f'{programs}/{program}', '-D', folder, *args]
        subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run('initdb', '-A', 'trust', '-U', 'postgres', '-E', 'UTF8', '--no-sync')
        run('pg_ctl', '-l', f'{folder}/log', '-w', '-o', f'-h 127.0.0.1 -p {port} -k {folder}', 'start')
        try:
            yield f'postgresql://postgres@127.0.0.1:{port}'
        finally:
            run('pg_ctl', '-m', 'immediate', 'stop')


@contextmanager
def temporal_server():
    """Gives its address."""
    program = shutil.which(Path(__file__).parents[2] / '.tools/temporal/bin/temporal') or shutil.which('temporal')
    if not program:
        pytest.skip('The Temporal CLI is not installed: see .ci/setup/persistence.sh')
    port = free_port()
    options = f'server start-dev --headless --ip 127.0.0.1 --port {port} --log-level error'
    with subprocess.Popen([program, *options.split()], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            health = [program, 'operator', 'cluster', 'health', '--address', f'127.0.0.1:{port}']
            deadline = time.monotonic() + 120
            while subprocess.run(health, capture_output=True).returncode:
                assert server.poll() is None and time.monotonic() < deadline, 'Temporal did not start'
                time.sleep(0.2)
            yield f'127.0.0.1:{port}'
        finally:
            server.kill()
