"""One owner's transactions, run off the event loop."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeVar

from anyio import to_thread
from sqlalchemy import Connection

from fewshot_server.storage.database import Database
from fewshot_server.storage.episode_rows import EpisodeRows

Result = TypeVar("Result")


@dataclass(frozen=True)
class Store:
    database: Database
    owner: str

    async def read(self, query: Callable[[EpisodeRows], Result]) -> Result:
        return await to_thread.run_sync(self.read_blocking, query)

    async def write(self, change: Callable[[EpisodeRows], Result]) -> Result:
        return await to_thread.run_sync(self._run, self.database.writing(self.owner), change)

    def read_blocking(self, query: Callable[[EpisodeRows], Result]) -> Result:
        return self._run(self.database.reading(), query)

    def _run(
        self, transaction: AbstractContextManager[Connection], work: Callable[[EpisodeRows], Result]
    ) -> Result:
        with transaction as connection:
            return work(EpisodeRows(connection, self.owner))
