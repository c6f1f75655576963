"""Run the HTTP server."""

import argparse
import logging

from fewshot_cli.options import BACKBONE_HELP, add_runtime_flags
from fewshot_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Each flag is also a variable: --data-dir is FEWSHOT_DATA_DIR. Limits and caches are "
        "variables only; docs/server.md lists them."
    )
    parser.add_argument("--host", help="default: 127.0.0.1")
    parser.add_argument("--port", help="default: 8000; 0 takes a free one")
    parser.add_argument("--data-dir", metavar="DIR", help="where episodes are kept")
    parser.add_argument(
        "--backbone",
        action="append",
        metavar="NAME_OR_BUNDLE",
        help=f"{BACKBONE_HELP}; repeat it to offer several, the first being the default",
    )
    add_runtime_flags(parser, default=None)
    parser.add_argument("--workers", metavar="N", help="images run at once (default: one a core)")
    parser.add_argument(
        "--allow-unauthenticated",
        action="store_true",
        default=None,
        help="listen beyond this machine, open to anyone who can reach it",
    )


def run(arguments: argparse.Namespace) -> None:
    from pydantic import ValidationError

    from fewshot_server.serving import serve
    from fewshot_server.settings import Settings

    flags = {name: value for name, value in vars(arguments).items() if value is not None}
    del flags["command"]
    try:
        settings = Settings(**flags)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        where = f"--{name.replace('_', '-')}" if name in flags else f"FEWSHOT_{name.upper()}"
        raise InputError(f"{where} is {first['input']!r}. {first['msg']}.") from error
    logging.getLogger("uvicorn.access").setLevel(logging.INFO)
    serve(settings)
