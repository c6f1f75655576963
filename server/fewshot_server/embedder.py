"""Image files to embeddings, through the cache, the queue and the pixel budget."""

from collections.abc import Sequence
from functools import partial

from anyio import to_thread

from fewshot_core.backbone import Embedding
from fewshot_core.embedding import Embedded, View
from fewshot_core.images import EncodedImage
from fewshot_core.pixel_budget import PixelBudget
from fewshot_core.sources.files import ImageFile
from fewshot_server.settings import Settings
from fewshot_server.sized_cache import SizedCache
from fewshot_server.work_queue import WorkQueue


class Embedder:
    def __init__(self, settings: Settings, queue: WorkQueue) -> None:
        self._queue = queue
        self._limits = settings.limits
        self._budget = PixelBudget(settings.pixel_budget)
        self._cache: SizedCache[Embedding] = SizedCache(settings.embedding_cache_bytes)

    async def embed(
        self, files: Sequence[ImageFile], view: View, *, skip_bad: bool = False
    ) -> list[Embedded]:
        look_up, compute = partial(self._look_up, view), partial(self._compute, view)
        # Every header is read first, so that a doomed request fails before it costs anything.
        images = await to_thread.run_sync(
            lambda: [Embedded(file).attempt(look_up, skip_bad) for file in files]
        )
        unknown = [image for image in images if image.embedding is None and not image.error]
        await self._queue.run([partial(image.attempt, compute, skip_bad) for image in unknown])
        return images

    def _look_up(self, view: View, image: Embedded) -> None:
        content = image.read(self._limits)
        image.embedding = self._cache.get((view.key, image.sha256))
        if image.embedding is None:
            EncodedImage(image.file.name, content, self._limits)

    def _compute(self, view: View, image: Embedded) -> None:
        key = (view.key, image.sha256)
        image.embedding = self._cache.get(key)  # a copy may have gone first
        if image.embedding is None:
            self._cache.put(key, image.compute(view, self._limits, self._budget))
