"""Refuses an oversized body as it arrives. Starlette's own refusal is always plain text."""

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewshot_core.limits import MEGABYTE

_MOST_BYTES_WITHOUT_FILES = 4 * MEGABYTE  # JSON is parsed in memory, while files spool to disk


class BodyLimit:
    def __init__(self, app: ASGIApp, max_bytes: int) -> None:
        self._app = app
        self._max_bytes = max_bytes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        has_files = headers.get("content-type", "").lower().startswith("multipart/")
        limit = self._max_bytes
        if not has_files or scope["method"] != "POST":
            limit = min(limit, _MOST_BYTES_WITHOUT_FILES)
        received = 0

        def check(size: int) -> None:
            if size > limit:
                raise HTTPException(
                    413, f"The request is over the limit of {limit:,} bytes. Send it in several."
                )

        async def counting_receive() -> Message:
            nonlocal received
            check(int(headers.get("content-length", 0)))
            message = await receive()
            received += len(message.get("body", b""))
            check(received)
            return message

        return await self._app(scope, counting_receive, send)
