"""The application, put together from its parts."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from anyio import to_thread
from fastapi import FastAPI
from fastapi_offline import FastAPIOffline
from sqlalchemy.exc import SQLAlchemyError
from threadpoolctl import threadpool_limits

from fewshot_core.backbone import Backbone, load_backbone
from fewshot_core.errors import SetupError
from fewshot_export.built_in import find_bundle
from fewshot_server.body_limit import BodyLimit
from fewshot_server.engine import Engine
from fewshot_server.problems import DOCUMENTED_PROBLEMS, answer_errors_with_problems
from fewshot_server.routes import episodes, examples, predictions, system
from fewshot_server.settings import Settings
from fewshot_server.storage.database import Database
from fewshot_server.storage.episode_rows import delete_expired_episodes
from fewshot_server.storage.idempotency import delete_old_keys

_SWEEP_SECONDS = 60
_OPTION_FIELDS = 100

_log = logging.getLogger("fewshot")


def create_app(settings: Settings) -> FastAPI:
    database = Database(settings.data_dir)
    backbones = _load_backbones(settings)
    threadpool_limits(1, "blas")  # the cores are the workers'; one thread also adds in one order

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.database = database
        app.state.engine = engine = Engine(settings, backbones)
        sweeper = asyncio.create_task(_sweep_forever(database))
        yield
        sweeper.cancel()
        engine.queue.close()
        database.close()

    most_images = settings.max_request_images
    app = FastAPIOffline(  # FastAPI, with the files of /docs served from here and not from a CDN
        title="fewshot",
        summary="Few-shot image classification: post a few labelled pictures, classify the rest.",
        version=version("fewshot-server"),
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"tryItOutEnabled": True, "validatorUrl": None},
        generate_unique_id_function=lambda route: route.name,
        form_limits={
            "max_files": most_images,
            "max_fields": most_images + _OPTION_FIELDS,
            "max_part_size": 4 * settings.max_label_length + 4096,
        },
    )
    for module in (episodes, predictions, examples, system):
        app.include_router(module.router, responses=DOCUMENTED_PROBLEMS)
    answer_errors_with_problems(app)
    app.add_middleware(BodyLimit, max_bytes=settings.max_request_bytes)
    return app


def _load_backbones(settings: Settings) -> list[Backbone]:
    backbones: dict[str, Backbone] = {}
    for name, bundle in map(find_bundle, settings.backbone):
        if name in backbones:
            raise SetupError(f"Two backbones are named {name!r}. Rename one's folder.")
        backbone = backbones[name] = load_backbone(
            name, bundle, settings.device, settings.precision
        )
        _log.info("Backbone %s: %s on %s", name, backbone.precision, backbone.provider)
    return list(backbones.values())


async def _sweep_forever(database: Database) -> None:
    def sweep() -> None:
        with database.writing() as connection:
            delete_expired_episodes(connection)
            delete_old_keys(connection)

    while True:
        try:
            await to_thread.run_sync(sweep)
        except (SQLAlchemyError, OSError):
            _log.exception("Expired episodes could not be removed; trying again in a minute.")
        await asyncio.sleep(_SWEEP_SECONDS)
