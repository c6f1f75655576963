"""The Compact Convolutional Transformer (Hassani et al., 2021)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewshot_training.model.architecture import Architecture
from fewshot_training.model.encoder import Encoder, initialise_linear, resize_positions

STRIDE = 16  # pixels a token: two convolutions and two poolings, each of stride 2


class CompactTransformer(Encoder):
    positions: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture, epsilon=1e-5, gains=False)
        width = architecture.width
        channels = (3, architecture.stem_channels, width)
        self.stem = nn.ModuleList()
        for n, kernel in enumerate(architecture.kernels):
            convolution = nn.Conv2d(
                channels[n], channels[n + 1], kernel, 2, kernel // 2, bias=False
            )
            nn.init.kaiming_normal_(convolution.weight)
            self.stem.append(convolution)
        self.register_buffer(
            "positions", sine_positions(math.ceil(architecture.size / STRIDE), width)
        )
        self.score = nn.Linear(width, 1)
        initialise_linear(self.score)
        size = architecture.projection
        self.projection = nn.Linear(width, size) if size else nn.Identity()

    def tokenise(self, images: Tensor) -> Tensor:
        maps = images.contiguous(memory_format=torch.channels_last)  # several times faster to pool
        for convolution in self.stem:
            # ReLU and max-pooling commute, and this order has a quarter as many values to clip.
            maps = functional.max_pool2d(convolution(maps), 3, 2, 1).relu()
        return maps.flatten(2).transpose(1, 2) + resize_positions(self.positions, maps.shape[-1])

    def pool(self, tokens: Tensor) -> Tensor:
        """Sequence pooling."""
        features: Tensor = self.projection((self.score(tokens).softmax(dim=1) * tokens).sum(dim=1))
        return features


def sine_positions(grid: int, width: int) -> Tensor:
    """[1, grid², width]: the sines and cosines of the column, then those of the row."""
    frequencies = 10_000 ** -(torch.arange(width // 4) / (width // 4))
    cells = torch.arange(grid**2)[:, None]
    angles = (cells % grid * frequencies, cells // grid * frequencies)
    return torch.cat([wave for angle in angles for wave in (angle.sin(), angle.cos())], dim=1)[None]
