"""A bundle loaded on a device: pictures in, raw features out."""

import hashlib
import logging
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from fewshot_core.bundle import INPUT, OUTPUT, Manifest, Precision, graph_path
from fewshot_core.crop import Crop
from fewshot_core.errors import SetupError
from fewshot_core.images import DECODER_VERSION, EncodedImage, Pixels
from fewshot_core.onnx_session import CPU, CUDA, Device, cuda_is_installed, open_session

Embedding = NDArray[np.float32]

_log = logging.getLogger("fewshot")


class Backbone:
    """Safe to call from many threads. Each call runs one image on one core."""

    def __init__(
        self, name: str, bundle: Path, provider: str, precision: Precision | Literal["auto"]
    ) -> None:
        self.name = name
        self.provider = provider
        self.manifest = Manifest.read(bundle)
        if precision == "auto":
            precision = self.manifest.cpu_precision if provider == CPU else "fp32"
        if precision not in self.manifest.precisions:
            raise SetupError(
                f"The bundle {name} has no {precision} graph. Choose a precision from "
                f"{', '.join(self.manifest.precisions)}."
            )
        self.precision: Precision = precision
        self._session = open_session(graph_path(bundle, precision), provider)

    def embedding_key(self, crop: Crop) -> str:
        """Names everything besides the file that an embedding depends on."""
        causes = f"{self.manifest.fingerprint} {self.precision} {DECODER_VERSION} {crop}"
        return hashlib.sha256(causes.encode()).hexdigest()[:32]

    def prepare(self, image: EncodedImage, crop: Crop) -> Pixels:
        preprocessing = self.manifest.preprocessing
        return image.square(preprocessing.size, crop.centre(preprocessing.centre_crop))

    def embed(self, pixels: Pixels) -> Embedding:
        # int8 takes its scales from the whole batch, so neighbours would change the answer.
        (features,) = self._session.run([OUTPUT], {INPUT: pixels[np.newaxis]})
        return np.array(features[0], dtype=np.float32)  # a copy, which frees the runtime's buffer


def load_backbone(
    name: str,
    bundle: Path,
    device: Device = "auto",
    precision: Precision | Literal["auto"] = "auto",
) -> Backbone:
    if device == "auto" and cuda_is_installed():
        try:
            return Backbone(name, bundle, CUDA, precision)
        except SetupError as error:
            _log.warning("Using the CPU for %s. %s", name, error)
    return Backbone(name, bundle, CUDA if device == "cuda" else CPU, precision)
