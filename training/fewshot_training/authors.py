"""Checkpoints in the format of ADAPTER's authors."""

import argparse
import pickle
from collections.abc import Mapping
from math import isqrt
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fewshot_core.errors import InputError
from fewshot_training.model import Architecture, CompactTransformer
from fewshot_training.model.cct import STRIDE

CENTRE_CROP = 224 / 257  # they evaluate on the middle 224 pixels of 257

# Ours to theirs, in the order in which they are replaced.
_THEIR_NAMES = {
    "positions": "pos_embedding",
    "stem.0.": "patch_embedding.proj.0.0.",
    "stem.1.": "patch_embedding.proj.1.0.",
    "score.": "attention_pool.",
    ".attention_norm.": ".norm_attn.",
    ".projection.": ".attn.proj.0.",
    ".mlp_norm.": ".norm_mlp.",
    ".expand.": ".mlp.fc1.",
    ".contract.": ".mlp.fc2.",
}


def load_checkpoint(file: Path, heads: int) -> CompactTransformer:
    teacher = _read_safely(file).get("teacher")
    if not isinstance(teacher, Mapping):
        raise InputError(
            f"{file} has no `teacher`, so it is not in the format of ADAPTER's authors."
        )
    weights = {
        name.removeprefix("module.").removeprefix("backbone."): tensor
        for name, tensor in teacher.items()
    }
    try:
        return from_weights(weights, heads)
    except (KeyError, RuntimeError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"The teacher in {file} is not the authors' CCT: {cause}.") from error


def from_weights(weights: Mapping[str, Tensor], heads: int) -> CompactTransformer:
    """The weights' shapes tell everything about the network but its number of heads."""
    _, tokens, width = weights["pos_embedding"].shape
    if width % heads:
        raise ValueError(f"its width of {width} cannot be split into {heads} heads")
    first, second = (weights[f"patch_embedding.proj.{n}.0.weight"] for n in (0, 1))
    architecture = Architecture(
        size=isqrt(tokens) * STRIDE,
        width=width,
        depth=len({name.split(".")[1] for name in weights if name.startswith("blocks.")}),
        heads=heads,
        mlp_ratio=len(weights["blocks.0.mlp.fc1.bias"]) // width,
        kernels=(first.shape[-1], second.shape[-1]),
        stem_channels=len(first),
    )
    encoder = CompactTransformer(architecture)
    encoder.load_state_dict({name: _find(weights, name) for name in encoder.state_dict()})
    return encoder


def _find(weights: Mapping[str, Tensor], name: str) -> Tensor:
    for ours, theirs in _THEIR_NAMES.items():
        name = name.replace(ours, theirs)
    if ".qkv." not in name:
        return weights[name]
    thirds = ("query", "key", "value")
    return torch.cat([weights[name.replace(".qkv.", f".attn.{third}.")] for third in thirds])


def _read_safely(file: Path) -> Mapping[str, Any]:
    """Runs no code from the file. Beside tensors, it may hold NumPy scalars and parsed flags."""
    scalar = np.float64().__reduce__()[0]
    harmless: list[Any] = [
        scalar,
        (scalar, "numpy.core.multiarray.scalar"),  # its name before NumPy 2
        np.dtype,
        *(type(np.dtype(code)) for code in ("f2", "f4", "f8", "i4", "i8", "?")),
        argparse.Namespace,
    ]
    try:
        with torch.serialization.safe_globals(harmless):
            content = torch.load(file, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise InputError(
            f"{file} is not a checkpoint, or holds objects that are unsafe to load. Save its "
            "`teacher` entry alone, as {'teacher': state_dict}."
        ) from error
    except Exception as error:  # a damaged file fails in many ways
        raise InputError(f"{file} is not a readable checkpoint. Copy it again.") from error
    return content if isinstance(content, Mapping) else {}
