"""What the server runs, and whether it is well."""

from fastapi import APIRouter
from fastapi.responses import RedirectResponse
from sqlalchemy.exc import SQLAlchemyError

from fewshot_server.errors import BusyError
from fewshot_server.routes.dependencies import TheEngine, TheStore
from fewshot_server.schemas import BackboneInfo, Health, Page

router = APIRouter(tags=["server"])


@router.get("/backbones")
async def list_backbones(engine: TheEngine) -> Page[BackboneInfo]:
    items = [
        BackboneInfo(
            name=name,
            default=name == engine.default_backbone,
            input_size=backbone.manifest.preprocessing.size,
            feature_size=backbone.manifest.feature_size,
            precision=backbone.precision,
            execution_provider=backbone.provider,
            origin=backbone.manifest.origin,
            fingerprint=backbone.manifest.fingerprint,
        )
        for name, backbone in engine.backbones.items()
    ]
    return Page(items=items, next_cursor=None)


@router.get("/healthz")
async def alive() -> Health:
    return Health(status="ok")


@router.get("/readyz")
async def ready(engine: TheEngine, store: TheStore) -> Health:
    """503 unless the workers run and the database answers."""
    if not engine.queue.healthy:
        raise BusyError("A worker has stopped. Restart the server.")
    try:
        await store.read(lambda rows: rows.page(1, None))
    except SQLAlchemyError as error:
        raise BusyError("The database does not answer. Check the data folder.") from error
    return Health(status="ok")


@router.get("/", include_in_schema=False)
async def home() -> RedirectResponse:
    return RedirectResponse("docs")
