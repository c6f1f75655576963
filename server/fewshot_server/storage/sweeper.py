"""Removing what has expired."""

import asyncio
import logging

from anyio import to_thread

from fewshot_server.errors import StorageError
from fewshot_server.storage.database import Database
from fewshot_server.storage.episode_rows import delete_expired_episodes
from fewshot_server.storage.idempotency import delete_old_keys

_PAUSE_SECONDS = 60

_log = logging.getLogger("fewshot")


def sweep(database: Database) -> None:
    with database.writing() as connection:
        delete_expired_episodes(connection)
        delete_old_keys(connection)
    database.erase_deleted()


async def sweep_forever(database: Database) -> None:
    while True:
        try:
            await to_thread.run_sync(sweep, database)
        except (StorageError, OSError) as error:
            _log.warning("Expired episodes stay for another minute. %s", error)
        await asyncio.sleep(_PAUSE_SECONDS)
