"""What every head comes to once it is fitted."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fewshot_core.support import Features, Floats, Support


@dataclass(frozen=True)
class Head:
    """An affine layer, whose first outputs are logits and whose others are ReLU units."""

    weight: Floats  # [features, ways + hidden]
    bias: Floats  # [ways + hidden]
    readout: Floats  # [hidden, ways]

    def first_layer(self, features: Features) -> Floats:
        return features @ self.weight + self.bias

    def logits_from(self, first_layer: Floats) -> Floats:
        ways = self.readout.shape[1]
        return first_layer[:, :ways] + np.maximum(first_layer[:, ways:], 0) @ self.readout

    def logits(self, features: Features) -> Floats:
        return self.logits_from(self.first_layer(features))


FitHead = Callable[[Support], Head]
