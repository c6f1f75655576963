"""Image files to embeddings and thumbnails, through the cache, the queue and the pixel budget."""

import time
from collections.abc import Sequence
from functools import partial

from anyio import to_thread

from fewshot_core.backbone import Embedding
from fewshot_core.embedding import Embedded, View
from fewshot_core.images import EncodedImage
from fewshot_core.pixel_budget import PixelBudget
from fewshot_core.sources.files import ImageFile
from fewshot_server.metrics import Metrics
from fewshot_server.settings import Settings
from fewshot_server.sized_cache import SizedCache
from fewshot_server.work_queue import WorkQueue


class Embedder:
    def __init__(self, settings: Settings, queue: WorkQueue, metrics: Metrics) -> None:
        self._queue = queue
        self._metrics = metrics
        self._limits = settings.limits
        self._budget = PixelBudget(settings.pixel_budget)
        self._cache: SizedCache[Embedding] = SizedCache(settings.embedding_cache_bytes)

    async def embed(
        self, files: Sequence[ImageFile], view: View, *, skip_bad: bool = False
    ) -> list[Embedded]:
        # Every header is read first, so that a doomed request fails before it costs anything.
        look_up = partial(self._look_up, view)
        images = await to_thread.run_sync(
            lambda: [Embedded(file).attempt(look_up, skip_bad) for file in files]
        )
        unknown = [image for image in images if image.embedding is None and not image.error]
        hits = sum(image.embedding is not None for image in images)
        self._metrics.count_lookups("embedding", hits, hits + len(unknown))
        compute = partial(self._compute, view, time.perf_counter())
        await self._queue.run([partial(image.attempt, compute, skip_bad) for image in unknown])
        return images

    async def thumbnail(self, file: ImageFile, size: int) -> bytes:
        def shrink() -> bytes:
            encoded = EncodedImage(file.name, Embedded(file).read(self._limits), self._limits)
            with self._budget.reserve(encoded.pixel_count):
                jpeg = encoded.thumbnail(size)
                del encoded  # it holds the full-size pixels
            return jpeg

        return (await self._queue.run([shrink]))[0]

    def _look_up(self, view: View, image: Embedded) -> None:
        content = image.read(self._limits)
        image.embedding = self._cache.get((view.key, image.sha256))
        if image.embedding is None:
            EncodedImage(image.file.name, content, self._limits)

    def _compute(self, view: View, queued: float, image: Embedded) -> None:
        key = (view.key, image.sha256)
        image.embedding = self._cache.get(key)  # a copy may have gone first
        if image.embedding is None:
            started = time.perf_counter()
            pixels = image.decode(view, self._limits, self._budget)
            decoded = time.perf_counter()
            image.embedding = view.backbone.embed(pixels, self._queue.has_one_task)
            self._cache.put(key, image.embedding)
            self._metrics.queueing.observe(started - queued)
            self._metrics.decoding.observe(decoded - started)
            self._metrics.embedding.observe(time.perf_counter() - decoded)
