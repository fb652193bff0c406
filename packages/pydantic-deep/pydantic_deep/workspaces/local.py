"""A folder of the host in which commands run."""

from __future__ import annotations

import os
import shutil
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic_ai.exceptions import UserError

from .._errors import WorkspaceError
from . import _bubblewrap, _process
from .base import ExecuteResult
from .directory import DirectoryWorkspace


class LocalWorkspace(DirectoryWorkspace):
    """A folder whose commands run in a bubblewrap sandbox: no network, and of the host only its programs.

    Where there is no sandbox, it warns, and refuses every command with the reason.

    Args:
        working_dir: The root folder.
        sandbox: With `False`, commands run on the host with all your rights, and need approval by default.
        env: Variables for commands. They get none of the host's, but for `PATH`, `HOME` and `LANG` with no sandbox.
        mounts: More of the host for the sandbox to read, under the same paths. A `bin` in one is put on `PATH`.
    """

    can_execute = True

    def __init__(
        self,
        working_dir: str | os.PathLike[str],
        *,
        sandbox: bool = True,
        env: Mapping[str, str] | None = None,
        mounts: Sequence[str | os.PathLike[str]] = (),
    ) -> None:
        super().__init__(working_dir)
        self.sandboxed = sandbox
        paths = [Path(os.path.abspath(os.path.expanduser(path))) for path in mounts]
        if isinstance(mounts, str) or (mounts and not sandbox) or not all(path.exists() for path in paths):
            raise UserError(f'`mounts` takes a list of paths that exist, and needs the sandbox: {mounts!r}')
        self._mounts = [word for path in dict.fromkeys(paths) for word in self._mount(path)]
        self._bwrap, self._refusal = self._find_program('bwrap'), None
        if sandbox:
            programs = [str(path / 'bin') for path in paths if (path / 'bin').is_dir()]
            base = {'PATH': ':'.join([*programs, _bubblewrap.PATH]), 'HOME': '/tmp', 'LANG': 'C.UTF-8'}
            if problem := _bubblewrap.problem(self._bwrap):
                self._refusal = (
                    f'There is no sandbox, so no command will run: {problem}. '
                    'To run commands on the host instead, use `LocalWorkspace(..., sandbox=False)`.'
                )
                warnings.warn(self._refusal, stacklevel=2)
        else:
            base = {name: os.environ[name] for name in ('PATH', 'HOME', 'LANG') if name in os.environ}
        self._env = {**base, **(env or {})}
        self._shell_root = _bubblewrap.ROOT if sandbox else str(self.root)
        self.shell_notes = (
            f'Commands start in {self._shell_root}, which is the / of the file tools, so give them relative paths.'
            + (' They have no network, and what they write elsewhere is not kept.' if sandbox else '')
        )

    def _mount(self, path: Path) -> list[str]:
        """A path in the workspace becomes a link. Were it mounted, a command could redirect it to all the host."""
        if not self._holds(path):
            return ['--ro-bind', str(path), str(path)]
        entry = next(step for step in reversed((path, *path.parents)) if self._holds(step))
        inside = Path(_bubblewrap.ROOT, entry.resolve().relative_to(self.root), path.relative_to(entry))
        return [] if inside == path else ['--symlink', str(inside), str(path)]

    def _in_sandbox(self, *extra: str) -> list[str]:
        usable = self.sandboxed and not self._refusal
        return _bubblewrap.command(self._bwrap, self.root, extra) if self._bwrap and usable else []

    def normalize(self, path: str) -> str:
        """Also takes a path as commands print it, unless the root holds a folder with that path."""
        if f'{path}/'.startswith(f'{self._shell_root}/') and not os.path.lexists(f'{self.root}{self._shell_root}'):
            path = path.removeprefix(self._shell_root)
        return super().normalize(path)

    async def execute(self, command: str, timeout: float) -> ExecuteResult:
        if self._refusal:
            raise WorkspaceError(self._refusal)
        if '\0' in command:
            raise WorkspaceError('A command cannot hold a NUL.')
        sandbox = self._in_sandbox(*self._mounts)
        shell = shutil.which('bash', path='/usr/bin:/bin') or '/bin/sh'
        return await _process.run([*sandbox, shell, '-c', '--', command], self.root, self._env, timeout)

    def _search_command(self, program: str, arguments: list[str]) -> list[str]:
        """In the sandbox, since a running command could swap a file for a link just as ripgrep opens it."""
        return [*self._in_sandbox('--ro-bind', program, program), program, *arguments]
