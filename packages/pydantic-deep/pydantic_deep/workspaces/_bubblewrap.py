"""The sandbox: what a command can see of the host."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

ROOT = '/workspace'
"""Where commands find the workspace."""
PATH = '/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin:/run/bin'

# No `--new-session`: the caller starts a session, and must be able to kill the sandbox's first process as its group.
_ISOLATION = '--unshare-all --unshare-user --uid 1000 --gid 1000 --hostname sandbox --cap-drop ALL --die-with-parent'
_SYSTEM = '/usr /bin /sbin /lib /lib32 /lib64 /etc/alternatives /etc/ld.so.cache'


def command(program: str, root: Path, extra: Sequence[str]) -> list[str]:
    """What to put before a command to run it in the sandbox. Start it with only the variables that it may read."""
    return [program, *_system(), *extra, '--bind', str(root), ROOT, '--chdir', ROOT, '--remount-ro', '/', '--']


@functools.cache
def problem(program: str | None) -> str | None:
    """Why there is no sandbox on this machine, if there is none."""
    if program is None:
        return 'bubblewrap (`bwrap`, for Linux) is not installed'
    trial = subprocess.run([program, *_system(), '/bin/sh', '-c', ':'], capture_output=True, env={})
    return f'bubblewrap cannot start: {trial.stderr.decode(errors="replace").strip()}' if trial.returncode else None


@functools.cache
def _system() -> list[str]:
    words = [*_ISOLATION.split(), '--dev', '/dev', '--proc', '/proc', '--tmpfs', '/tmp']
    for path in filter(os.path.exists, _SYSTEM.split()):
        words += ['--symlink', os.readlink(path), path] if os.path.islink(path) else ['--ro-bind', path, path]
    for name in 'hosts', 'passwd', 'group':  # stand-ins, so that `localhost` and the user have names
        words += ['--ro-bind', str(Path(__file__).parent / 'etc' / name), f'/etc/{name}']
    if python := shutil.which('python3', path=PATH):  # models write `python`, which Debian lacks
        words += ['--symlink', python, '/run/bin/python']
    return words
