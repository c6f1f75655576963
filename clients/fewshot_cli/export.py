"""Write a backbone as a bundle that a server can load."""

import argparse

from fewshot_cli.options import choose, path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="NAME", help="a built-in backbone, such as dinov2-small")
    parser.add_argument("--out", type=path, required=True, metavar="BUNDLE", help="a new folder")


def run(arguments: argparse.Namespace) -> None:
    from fewshot_export.built_in import BUILT_IN, built_in_name, export_built_in

    name = choose("NAME", built_in_name(arguments.source) or arguments.source, BUILT_IN)
    export_built_in(name, arguments.out)
    print(f"Serve it with: fewshot serve --backbone {arguments.out.absolute()}")
