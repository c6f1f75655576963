"""Importing one module of a peer library without the rest, which would need torchvision."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from types import ModuleType


def import_alone(module: str, *packages_it_uses: str) -> ModuleType:
    """The packages above `module`, and those named, are entered without running `__init__`."""
    for package in (module.rpartition(".")[0], *packages_it_uses):
        levels = package.split(".")
        for depth in range(1, len(levels) + 1):
            name = ".".join(levels[:depth])
            if name not in sys.modules and (spec := find_spec(name)):
                sys.modules[name] = module_from_spec(spec)
    return import_module(module)
