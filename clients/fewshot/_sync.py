"""The blocking client."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import wraps
from itertools import islice
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, overload

import httpx2

from fewshot._episode import EpisodeFlows
from fewshot._flow import Flow
from fewshot._models import Prediction
from fewshot._server import ServerFlows

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _drive(http: httpx2.Client, flow: Flow[Result]) -> Generator[Prediction, None, Result]:
    try:
        step = next(flow)
        while True:
            if isinstance(step, Prediction):
                yield step
                step = next(flow)
                continue
            try:
                time.sleep(step.pause_seconds)
                response = http.request(step.method, step.path, **step.options)
            except BaseException as error:  # the flow may retry, or clean up
                step = flow.throw(error)
            else:
                step = flow.send(response)
    except StopIteration as end:
        result: Result = end.value
        return result
    finally:
        flow.close()


def _blocking(
    flow: Callable[Concatenate[Any, Arguments], Flow[Result]],
) -> Callable[Concatenate[Any, Arguments], Result]:
    @wraps(flow)
    def method(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        steps = _drive(self._http, flow(self, *args, **kwargs))
        try:
            while True:
                next(steps)
        except StopIteration as end:
            result: Result = end.value
            return result

    return method


class Predictions(Sequence[Prediction]):
    """Reads like a list. Each part after the first is sent when its rows are asked for."""

    def __init__(self, rows: Iterator[Prediction]) -> None:
        self._coming = rows
        self._rows: list[Prediction] = []
        self._failure: BaseException | None = None
        self._fetch(1)

    def __iter__(self) -> Iterator[Prediction]:
        position = 0
        while position < len(self._fetch(position + 1)):
            yield self._rows[position]
            position += 1

    def __len__(self) -> int:
        return len(self._fetch(None))

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> list[Prediction]: ...
    def __getitem__(self, index: int | slice) -> Prediction | list[Prediction]:
        return self._fetch(index + 1 if isinstance(index, int) and index >= 0 else None)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._fetch(None) == list(other)

    def __repr__(self) -> str:
        return repr(self._fetch(None))

    def _fetch(self, count: int | None) -> list[Prediction]:
        if count is not None and count <= len(self._rows):
            return self._rows
        if self._failure:  # or a second look would take the rows so far for all of them
            raise self._failure
        try:
            self._rows.extend(islice(self._coming, count and count - len(self._rows)))
        except BaseException as error:
            self._failure = error
            raise
        return self._rows


def _streaming(
    flow: Callable[Concatenate[Any, Arguments], Flow[None]],
) -> Callable[Concatenate[Any, Arguments], Predictions]:
    @wraps(flow)
    def method(self: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Predictions:
        return Predictions(_drive(self._http, flow(self, *args, **kwargs)))

    return method


class Episode(EpisodeFlows):
    """A classifier on the server. Get one from `Client`."""

    predict = _streaming(EpisodeFlows._predict)
    refresh = _blocking(EpisodeFlows._refresh)
    update = _blocking(EpisodeFlows._update)
    delete = _blocking(EpisodeFlows._delete)
    examples = _blocking(EpisodeFlows._examples)
    add_examples = _blocking(EpisodeFlows._add_examples)
    relabel_example = _blocking(EpisodeFlows._relabel_example)
    remove_example = _blocking(EpisodeFlows._remove_example)
    example_image = _blocking(EpisodeFlows._example_image)

    def copy(self, *, name: str | None = None, ttl_seconds: int | None = None) -> Self:
        """A new episode with the same examples and options."""
        reply = _blocking(EpisodeFlows._copy)(self, name, ttl_seconds)
        return type(self)(self._caller, self._http, reply)


class Client(ServerFlows[Episode]):
    """A connection to a fewshot server, which threads may share."""

    _episode_type = Episode
    _http_type = httpx2.Client

    create_episode = _blocking(ServerFlows[Episode]._create_episode)
    episode = _blocking(ServerFlows[Episode]._episode)
    episodes = _blocking(ServerFlows[Episode]._episodes)
    backbones = _blocking(ServerFlows[Episode]._backbones)
    is_alive = _blocking(ServerFlows[Episode]._is_alive)
    is_ready = _blocking(ServerFlows[Episode]._is_ready)

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
