"""Running the application on a socket."""

import ipaddress
import logging
import socket

import uvicorn

from fewshot_core.errors import SetupError
from fewshot_server.app import create_app
from fewshot_server.settings import Settings

_KEEP_ALIVE_SECONDS = 75  # longer than clients keep theirs, so that they close first

_log = logging.getLogger("fewshot")


def serve(settings: Settings) -> None:
    with _listen(settings) as listener:  # first, so that a busy port fails before a download
        app = create_app(settings)
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        _log.info("Episodes are kept in %s", settings.data_dir.absolute())
        _log.info("Serving on %s (try it at %s/docs)", url, url)
        config = uvicorn.Config(app, log_config=None, timeout_keep_alive=_KEEP_ALIVE_SECONDS)
        uvicorn.Server(config).run([listener])


def _listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        address = socket.getaddrinfo(settings.host, settings.port, family)[0][4]
        if not (settings.allow_unauthenticated or ipaddress.ip_address(address[0]).is_loopback):
            raise SetupError(
                f"Anyone who can reach {settings.host} could read and delete every episode. Pass "
                "--allow-unauthenticated if that is intended."
            )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise SetupError(
            f"Cannot listen on {settings.host}:{settings.port} ({error}). Choose another --port "
            "or --host."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener
