"""The computing side of the server: backbones, embeddings and fitted classifiers."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from anyio import CapacityLimiter, to_thread

from fewshot_core.backbone import Backbone, Embedding
from fewshot_core.classifier import Classifier
from fewshot_core.crop import Crop
from fewshot_core.embedding import View, embeddings_of
from fewshot_core.errors import InputError
from fewshot_core.sources.files import ImageFile
from fewshot_server.embedder import Embedder
from fewshot_server.errors import ConflictError, NotFoundError
from fewshot_server.schemas import Example
from fewshot_server.settings import Settings
from fewshot_server.sized_cache import SizedCache
from fewshot_server.storage.episode_rows import EpisodeRow, EpisodeRows
from fewshot_server.storage.store import Store
from fewshot_server.work_queue import WorkQueue

Result = TypeVar("Result")


class Engine:
    def __init__(self, settings: Settings, backbones: Sequence[Backbone]) -> None:
        self.limits = settings.limits
        self.backbones = {backbone.name: backbone for backbone in backbones}
        self.default_backbone = backbones[0].name
        self.queue = WorkQueue(settings.workers, settings.max_queued_images)
        self.embedder = Embedder(settings, self.queue)
        self._classifiers: SizedCache[Classifier] = SizedCache(settings.classifier_cache_bytes)
        self._computing = CapacityLimiter(settings.workers + 1)

    def view(self, backbone: str, crop: str | None) -> View:
        if backbone not in self.backbones:
            raise InputError(f"backbone: {backbone!r} is not one of {', '.join(self.backbones)}.")
        return View(self.backbones[backbone], Crop.parse(crop))

    def view_of(self, episode: EpisodeRow) -> View:
        if episode.backbone not in self.backbones:
            raise ConflictError(
                f"The episode uses the backbone {episode.backbone!r}, which this server has not "
                "loaded. Start the server with that --backbone, or PATCH the episode's `backbone` "
                f"to one of {', '.join(self.backbones)}."
            )
        return self.view(episode.backbone, episode.crop)

    async def compute(self, work: Callable[[], Result]) -> Result:
        """Run array work on a thread, few at once, because each may take much memory."""
        return await to_thread.run_sync(work, limiter=self._computing)

    async def classifier(self, store: Store, episode_id: str) -> tuple[EpisodeRow, Classifier]:
        """The episode's present revision, and the classifier of exactly that revision.

        Fitting is quick and deterministic, so heads are cached and never stored.
        """
        episode = await store.read(lambda rows: rows.get(episode_id))
        if classifier := self._classifiers.get((episode.id, episode.revision)):
            return episode, classifier
        episode, examples, embeddings = await self.snapshot(store, episode_id)
        labels = [example.label for example in examples]
        parts = self.view_of(episode).backbone.manifest.parts
        classifier = await self.compute(
            partial(Classifier, embeddings, labels, parts, episode.head)
        )
        self.forget(episode.id, episode.revision - 1)
        self._classifiers.put((episode.id, episode.revision), classifier)
        return episode, classifier

    def forget(self, episode_id: str, revision: int) -> None:
        self._classifiers.discard((episode_id, revision))

    async def snapshot(
        self, store: Store, episode_id: str, next_view: View | None = None
    ) -> tuple[EpisodeRow, list[Example], list[Embedding]]:
        """One whole revision. Embeddings made in another view are made again from the images."""

        def read(rows: EpisodeRows) -> tuple[EpisodeRow, View, list[Example], dict[str, Embedding]]:
            episode, examples = rows.get(episode_id), rows.examples(episode_id)
            view = next_view or self.view_of(episode)
            return episode, view, examples.all(), examples.embeddings(view.key)

        episode, view, examples, known = await store.read(read)
        if stale := [example for example in examples if example.id not in known]:
            files = [_stored_file(store, episode_id, example) for example in stale]
            try:
                embedded = await self.embedder.embed(files, view)
            except NotFoundError:  # an example was removed meanwhile
                return await self.snapshot(store, episode_id, next_view)
            fresh = dict(zip([each.id for each in stale], embeddings_of(embedded), strict=True))
            await store.write(
                lambda rows: rows.examples(episode_id).replace_embeddings(view.key, fresh)
            )
            known |= fresh
        return episode, examples, [known[example.id] for example in examples]


def _stored_file(store: Store, episode_id: str, example: Example) -> ImageFile:
    def read() -> bytes:
        return store.read_blocking(lambda rows: rows.examples(episode_id).image(example.id))

    return ImageFile(example.filename, 0, read)
