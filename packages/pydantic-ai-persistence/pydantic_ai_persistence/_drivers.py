"""All that differs between SQLite and PostgreSQL."""

from __future__ import annotations

import os
import re
import sqlite3
import time
from pathlib import Path
from typing import Any

from pydantic_ai.exceptions import UserError

LOCK_SECONDS = 60


class SQLite:
    """A file, or `:memory:`."""

    connections = 1
    error: type[Exception] = sqlite3.Error
    spelling = (('{now}', "((julianday('now') - 2440587.5) * 86400)"), ('{bytes}', 'BLOB'), (' FOR UPDATE', ''))
    lock_schema = 'SELECT 1'  # a writing transaction already excludes all others
    has_schema = "SELECT 1 FROM sqlite_master WHERE name = 'pydantic_ai_schema'"

    def __init__(self, path: str) -> None:
        self.name = path if path == ':memory:' else str(Path(path).expanduser().absolute())

    def connect(self) -> Any:
        if self.name != ':memory:' and not (path := Path(self.name)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(mode=0o600)
        connection = sqlite3.connect(self.name, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False)
        deadline = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                connection.execute('PRAGMA journal_mode = WAL')
                return connection
            except sqlite3.Error as error:  # this statement does not wait for a lock by itself
                if 'locked' not in str(error) or time.monotonic() > deadline:
                    connection.close()
                    raise
                time.sleep(0.01)

    def begin(self, connection: Any, write: bool, flush: bool) -> None:
        connection.execute('PRAGMA synchronous = FULL' if flush else 'PRAGMA synchronous = NORMAL')
        connection.execute('BEGIN IMMEDIATE' if write else 'BEGIN')


class PostgreSQL:
    """A server, through psycopg."""

    connections = 8
    spelling = (('{now}', 'extract(epoch FROM clock_timestamp())::float8'), ('{bytes}', 'BYTEA'), ('?', '%s'))
    lock_schema = "SELECT pg_advisory_xact_lock(hashtext('pydantic_ai_schema'))"
    has_schema = (
        "SELECT 1 FROM pg_tables WHERE tablename = 'pydantic_ai_schema' AND schemaname = ANY(current_schemas(false))"
    )

    def __init__(self, url: str) -> None:
        try:
            import psycopg.conninfo
        except ModuleNotFoundError as error:
            raise ImportError(
                'PostgreSQL needs the `postgres` extra. From a checkout of this project, '
                "run: pip install './packages/pydantic-ai-slim[postgres]'"
            ) from error
        try:
            self._options: dict[str, Any] = {'connect_timeout': 10, **psycopg.conninfo.conninfo_to_dict(url)}
        except psycopg.Error:  # its message would quote the password
            raise UserError('The PostgreSQL URL is not valid. Percent-encode its special characters.') from None
        self._connect = psycopg.connect
        self.error: type[Exception] = psycopg.Error
        host = str(self._options.get('host', '')).rpartition('@')[2]
        self.name = f'postgresql://{host}:{self._options.get("port", 5432)}/{self._options.get("dbname", "")}'

    def connect(self) -> Any:
        return self._connect(autocommit=True, **self._options)

    def begin(self, connection: Any, write: bool, flush: bool) -> None:
        begin = 'BEGIN ISOLATION LEVEL READ COMMITTED' if write else 'BEGIN ISOLATION LEVEL REPEATABLE READ'
        connection.execute(begin if flush or not write else f'{begin}; SET LOCAL synchronous_commit = off')


def driver_for(location: str | os.PathLike[str]) -> SQLite | PostgreSQL:
    """The driver for a path or a URL. SQLAlchemy's spellings, such as `postgresql+psycopg://`, are accepted."""
    text = os.fspath(location).strip()
    url = re.fullmatch(r'(\w+)(?:\+\w+)?://(.*)', text, re.DOTALL)
    scheme, rest = (url[1].lower(), url[2]) if url else ('sqlite', f'/{text}')
    if scheme in ('postgres', 'postgresql'):
        return PostgreSQL(f'postgresql://{rest}')
    if scheme != 'sqlite':
        raise UserError(f'A store is a SQLite path or a postgresql:// URL. {scheme}:// is not supported.')
    if not rest.startswith('/') or rest == '/':
        raise UserError("Give the path of the SQLite file, as in 'chats.db' or 'sqlite:///chats.db'")
    return SQLite(rest[1:])
