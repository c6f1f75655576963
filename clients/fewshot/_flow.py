"""Conversations with the server, written once and free of I/O.

A flow is a generator. It yields each `Call` and is sent the response, and it yields whatever
predictions it has ready. The sync and async clients differ only in how they drive it.
"""

import random
import uuid
from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias, TypeVar
from urllib.parse import quote

import httpx2

from fewshot._errors import TransportError, error_from
from fewshot._models import Prediction
from fewshot_core.errors import InputError

Result = TypeVar("Result")

PICTURES_SHOWN = 24
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 10.0
_PAGE_SIZE = 500
_BROKEN_CONNECTION = (httpx2.NetworkError, httpx2.RemoteProtocolError)


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    options: Mapping[str, Any]  # for the HTTP client's `request`
    pause_seconds: float = 0.0  # to wait first


class Row(NamedTuple):
    prediction: Prediction
    picture: bytes | None  # kept for the first `PICTURES_SHOWN`, for a notebook to show


Flow: TypeAlias = Generator[Call | Row, Any, Result]


def route(*levels: str) -> str:
    if any(level in ("", ".", "..") for level in levels):
        raise InputError("An id cannot be empty or only dots.")
    return "/" + "/".join(quote(level, safe="") for level in levels)


def form(contents: Sequence[tuple[str, bytes]], **fields: object) -> dict[str, Any]:
    """The options of a multipart upload of named images."""
    data = {name: value for name, value in fields.items() if value is not None}
    return {"files": [("images", content) for content in contents], "data": data}


@dataclass(frozen=True)
class Caller:
    url: str
    retries: int

    def send(self, method: str, path: str, **options: Any) -> Flow[httpx2.Response]:
        """Retries a 503, and a broken connection where doing the thing twice is harmless."""
        call = Call(method, path, options)
        attempt = 0
        while True:
            asked_pause = 0.0
            try:
                response: httpx2.Response = yield call
            except httpx2.TransportError as error:
                broken = isinstance(error, _BROKEN_CONNECTION) and method in ("GET", "POST")
                never_up = isinstance(error, httpx2.ConnectError) and attempt == 0
                if not broken or never_up or attempt >= self.retries:
                    raise TransportError(
                        f"{self.url} did not answer ({str(error) or type(error).__name__}). "
                        "Check the address, and that `fewshot serve` is running."
                    ) from error
            else:
                if response.is_success:
                    return response
                if response.status_code != 503 or attempt >= self.retries:
                    raise error_from(response)
                retry_after = response.headers.get("Retry-After", "")
                asked_pause = float(retry_after) if retry_after.isdecimal() else 0.0
            pause = min(max(_FIRST_PAUSE_SECONDS * 2**attempt, asked_pause), _LONGEST_PAUSE_SECONDS)
            call = replace(call, pause_seconds=pause * random.uniform(1, 1.25))
            attempt += 1

    def json(self, method: str, path: str, **options: Any) -> Flow[Any]:
        response = yield from self.send(method, path, **options)
        try:
            return response.json()
        except ValueError as error:
            raise TransportError(
                f"{self.url} is not a fewshot server. Check the address."
            ) from error

    def create(self, path: str, **options: Any) -> Flow[Any]:
        """A POST whose retries share a key, so that they never create anything twice."""
        return self.json("POST", path, headers={"Idempotency-Key": uuid.uuid4().hex}, **options)

    def every_item(self, path: str) -> Flow[list[Any]]:
        items: list[Any] = []
        query: dict[str, object] = {"limit": _PAGE_SIZE}
        while True:
            page = yield from self.json("GET", path, params=query)
            items += page["items"]
            if page["next_cursor"] is None:
                return items
            query = {**query, "cursor": page["next_cursor"]}
