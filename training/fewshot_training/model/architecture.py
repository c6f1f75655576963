"""A network's shape. The defaults are the paper's CCT-7/7x2."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Architecture:
    family: Literal["cct", "dinov2"] = "cct"
    size: int = 224
    width: int = 384
    depth: int = 7
    heads: int = 4
    mlp_ratio: int = 2
    kernels: tuple[int, int] = (7, 7)
    stem_channels: int = 64
    projection: int | None = None  # the size of a last linear layer, which distillation adds
    attention_dropout: float = 0.1
    stochastic_depth: float = 0.1  # in the last block; it rises from 0 in the first

    @property
    def feature_size(self) -> int:
        return self.projection or self.width
