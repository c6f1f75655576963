"""Writing a bundle: whole and checked, or not at all."""

import hashlib
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import onnx
from PIL import Image
from tqdm import tqdm

from fewshot_core.bundle import (
    INPUT,
    MANIFEST,
    OUTPUT,
    FeaturePart,
    Manifest,
    Precision,
    Preprocessing,
    graph_path,
)
from fewshot_core.errors import InputError, SetupError
from fewshot_core.images import Pixels
from fewshot_core.onnx_session import open_session
from fewshot_export.graph import Array

# The most that an image's features may differ from the source's, relative to their length.
_TOLERANCES: dict[Precision, float] = {"fp32": 1e-3, "fp16": 0.03, "int8": 0.25}


class Network(Protocol):
    @property
    def parts(self) -> tuple[FeaturePart, ...]: ...
    def graph(self, precision: Precision) -> onnx.ModelProto: ...


@dataclass(frozen=True)
class Source:
    network: Network
    origin: str
    preprocessing: Preprocessing
    images: Pixels  # [count, size, size, 3], to check the graphs on
    features: Array | None = None  # the source's own for `images`; else the fp32 graph's serve
    precisions: Sequence[Precision] = ("fp32", "fp16", "int8")
    cpu_precision: Precision = "int8"


def write_bundle(source: Source, out: Path) -> None:
    with new_folder(out) as folder:
        digest = hashlib.sha256(repr(source.preprocessing).encode())
        expected = source.features
        for precision in tqdm(source.precisions, desc="Converting to ONNX", unit="graph"):
            content = source.network.graph(precision).SerializeToString()
            digest.update(content)
            graph_path(folder, precision).write_bytes(content)
            features = run_graph(graph_path(folder, precision), source.images)
            expected = features if expected is None else expected
            _check_agreement(features, expected, precision)
        manifest = Manifest(
            origin=source.origin,
            fingerprint=digest.hexdigest(),
            preprocessing=source.preprocessing,
            parts=source.network.parts,
            precisions=tuple(source.precisions),
            cpu_precision=source.cpu_precision,
        )
        (folder / MANIFEST).write_text(manifest.to_json(), encoding="utf-8")


@contextmanager
def new_folder(out: Path) -> Iterator[Path]:
    """A folder that appears at `out` once it is complete."""
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} already exists. Remove it, or choose another --out.")
    out = out.resolve()
    draft = out.with_name(f".{out.name}.{uuid.uuid4().hex}")
    draft.mkdir(parents=True)
    try:
        yield draft
        if out.exists():
            out.rmdir()
        draft.rename(out)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def run_graph(graph: Path, images: Pixels) -> Array:
    session = open_session(graph)
    return np.concatenate([session.run([OUTPUT], {INPUT: image[None]})[0] for image in images])


def check_images(size: int, count: int = 3) -> Pixels:
    """Noise at several scales, which like a photograph has both shapes and texture."""
    rng = np.random.default_rng(0)

    def noise(cells: int) -> Pixels:
        coarse = Image.fromarray(rng.integers(256, size=(cells, cells, 3), dtype=np.uint8))
        return np.asarray(coarse.resize((size, size), Image.Resampling.BICUBIC))

    layers = [[noise(cells) for cells in (2, 6, 24)] for _ in range(count)]
    return np.asarray(np.mean(layers, axis=1), dtype=np.uint8)


def _check_agreement(features: Array, expected: Array, precision: Precision) -> None:
    lengths = np.maximum(np.linalg.norm(expected, axis=1), 1e-12)
    error = np.max(np.linalg.norm(features - expected, axis=1) / lengths)
    if not error <= _TOLERANCES[precision]:  # NaN fails too
        raise SetupError(
            f"The {precision} graph disagrees with its source (relative error {error:.2g}, at most "
            f"{_TOLERANCES[precision]} allowed), so no bundle was written."
            + ("" if precision == "fp32" else " Leave that graph out with --precisions.")
        )
