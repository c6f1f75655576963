"""Raw features to the space that one episode's methods work in."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fewshot_core.bundle import FeaturePart
from fewshot_core.support import Features

# Examples that lie this far apart in the last part are everyday objects, which it knows best.
_FAMILIAR_SPREAD = (0.7, 0.9)
_FAMILIAR_WEIGHT = 9.0


@dataclass(frozen=True)
class FeatureSpace:
    """Each part of a feature vector gets unit length, then a weight chosen from the examples."""

    sizes: tuple[int, ...]
    weights: tuple[float, ...]

    @classmethod
    def choose(cls, parts: Sequence[FeaturePart], examples: Features) -> Self:
        last = _unit_rows(examples[:, -parts[-1].size :])
        count = len(last)
        mean_cosine = (np.square(last.sum(axis=0)).sum() - count) / (count * (count - 1))
        weights = np.ones(len(parts))
        weights[-1] = np.interp(1 - mean_cosine, _FAMILIAR_SPREAD, (1, _FAMILIAR_WEIGHT))
        return cls(tuple(part.size for part in parts), tuple((weights / weights.sum()).tolist()))

    def transform(self, raw: Features) -> Features:
        parts = np.split(raw, np.cumsum(self.sizes)[:-1], axis=1)
        weighted = [_unit_rows(part) * w**0.5 for part, w in zip(parts, self.weights, strict=True)]
        return np.concatenate(weighted, axis=1)


def _unit_rows(rows: Features) -> Features:
    unit: Features = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return unit
