"""Transformers with ADAPTER's quadruple blocks."""

from fewshot_training.model.architecture import Architecture
from fewshot_training.model.cct import CompactTransformer
from fewshot_training.model.dinov2 import Dinov2
from fewshot_training.model.encoder import Encoder

__all__ = ["Architecture", "CompactTransformer", "Dinov2", "Encoder", "build_encoder"]


def build_encoder(architecture: Architecture) -> Encoder:
    """With random weights."""
    return (
        Dinov2(architecture)
        if architecture.family == "dinov2"
        else CompactTransformer(architecture)
    )
