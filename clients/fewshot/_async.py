"""The asyncio client."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Generator
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

import httpx2

from fewshot._episode import EpisodeFlows
from fewshot._flow import Call, Flow, Row
from fewshot._models import Prediction
from fewshot._results import Predictions
from fewshot._server import ServerFlows

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Driver(Generic[Result]):
    result: Result

    def __init__(self, http: httpx2.AsyncClient, flow: Flow[Result]) -> None:
        self._http = http
        self._flow = flow

    async def run(self) -> AsyncIterator[Row]:
        step = await self._advance(partial(next, self._flow))
        while step is not None:
            if isinstance(step, Row):
                yield step
                step = await self._advance(partial(next, self._flow))
                continue
            try:
                await asyncio.sleep(step.pause_seconds)
                response = await self._http.request(step.method, step.path, **step.options)
            except BaseException as error:  # the flow may retry, or clean up
                step = await self._advance(partial(self._flow.throw, error))
            else:
                step = await self._advance(partial(self._flow.send, response))

    async def _advance(self, resume: Callable[[], Call | Row]) -> Call | Row | None:
        """On a thread, because a flow reads files and encodes images between its steps."""

        def until_next_step() -> Call | Row | None:
            try:
                return resume()
            except StopIteration as end:
                self.result = end.value
                return None

        running = asyncio.ensure_future(asyncio.to_thread(until_next_step))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError as cancelled:
            if await running is None:
                raise
            return self._flow.throw(cancelled)


def _awaitable(
    flow: Callable[Concatenate[Any, Arguments], Flow[Result]],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    @wraps(flow)
    async def method(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        driver = _Driver(self._http, flow(self, *args, **kwargs))
        async for _ in driver.run():
            pass
        return driver.result

    return method


class AsyncPredictions:
    """Stream the rows with `async for`, or `await` them all as a list."""

    def __init__(self, rows: AsyncIterator[Row], thumbnail: Callable[[bytes], bytes]) -> None:
        self._rows = rows
        self._thumbnail = thumbnail

    def __aiter__(self) -> AsyncIterator[Prediction]:
        return (row.prediction async for row in self._rows)

    def __await__(self) -> Generator[Any, None, Predictions]:
        async def collect() -> Predictions:
            return Predictions(iter([row async for row in self._rows]), self._thumbnail)

        return collect().__await__()


def _streaming(
    flow: Callable[Concatenate[Any, Arguments], Flow[None]],
) -> Callable[Concatenate[Any, Arguments], AsyncPredictions]:
    @wraps(flow)
    def method(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> AsyncPredictions:
        return AsyncPredictions(
            _Driver(self._http, flow(self, *args, **kwargs)).run(), self._preview
        )

    return method


class AsyncEpisode(EpisodeFlows):
    """The twin of `Episode`. Get one from `AsyncClient`."""

    predict = _streaming(EpisodeFlows._predict)
    refresh = _awaitable(EpisodeFlows._refresh)
    update = _awaitable(EpisodeFlows._update)
    delete = _awaitable(EpisodeFlows._delete)
    examples = _awaitable(EpisodeFlows._examples)
    add_examples = _awaitable(EpisodeFlows._add_examples)
    relabel_example = _awaitable(EpisodeFlows._relabel_example)
    remove_example = _awaitable(EpisodeFlows._remove_example)
    example_image = _awaitable(EpisodeFlows._example_image)
    download_model = _awaitable(EpisodeFlows._download_model)

    async def copy(self, *, name: str | None = None, ttl_seconds: int | None = None) -> Self:
        """A new episode with the same examples and options."""
        reply = await _awaitable(EpisodeFlows._copy)(self, name, ttl_seconds)
        return type(self)(self._caller, self._http, reply)


class AsyncClient(ServerFlows[AsyncEpisode]):
    """The twin of `Client`."""

    _episode_type = AsyncEpisode
    _http_type = httpx2.AsyncClient

    create_episode = _awaitable(ServerFlows[AsyncEpisode]._create_episode)
    episode = _awaitable(ServerFlows[AsyncEpisode]._episode)
    episodes = _awaitable(ServerFlows[AsyncEpisode]._episodes)
    backbones = _awaitable(ServerFlows[AsyncEpisode]._backbones)
    thumbnail = _awaitable(ServerFlows[AsyncEpisode]._thumbnail)
    metrics = _awaitable(ServerFlows[AsyncEpisode]._metrics)
    is_alive = _awaitable(ServerFlows[AsyncEpisode]._is_alive)
    is_ready = _awaitable(ServerFlows[AsyncEpisode]._is_ready)

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
