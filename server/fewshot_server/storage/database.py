"""Opening the SQLite database, migrating it, and its two kinds of transaction."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DatabaseError

from fewshot_core.errors import SetupError

_PRAGMAS = ("foreign_keys = ON", "synchronous = FULL", "journal_size_limit = 67108864")


class Database:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / "episodes.sqlite"
        self._engine = create_engine(
            URL.create("sqlite", database=str(file)),
            connect_args={
                "timeout": 30,
                "isolation_level": None,
            },  # we begin transactions ourselves
            max_overflow=-1,
            hide_parameters=True,
        )
        event.listen(self._engine, "connect", _configure)
        # One writer at a time, across processes too. Switching to WAL races otherwise, and so
        # can a checkpoint with a writer before SQLite 3.51.3.
        self._thread_lock = threading.Lock()
        self._process_lock = FileLock(folder / "episodes.lock")
        try:
            self._migrate()
        except CommandError as error:
            raise SetupError(f"{file} was written by a newer fewshot. Upgrade this one.") from error
        except DatabaseError as error:
            raise SetupError(f"{file} cannot be opened: {error.orig}.") from error

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """Every query inside sees the same moment."""
        with self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """On disk when the block ends, or rolled back if it raises."""
        with self._thread_lock, self._process_lock, self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    def _migrate(self) -> None:
        with self._process_lock, self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with self.writing() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", "fewshot_server.storage:migrations")
            command.upgrade(config, "head")


def _configure(connection: sqlite3.Connection, _: object) -> None:
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
