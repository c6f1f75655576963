"""The labelled side of an episode, as the methods see it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Features = NDArray[np.float32]
Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Support:
    features: Features  # [examples, features]
    classes: Indices  # [examples], with every class from 0 up present

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.classes)

    @property
    def ways(self) -> int:
        return len(self.counts)

    @property
    def shots(self) -> float:
        return len(self.classes) / self.ways

    @cached_property
    def weights(self) -> Floats:
        """A weight for each example. They sum to 1, and every class has the same share."""
        return 1 / (self.ways * self.counts[self.classes])

    @property
    def one_hot(self) -> Floats:
        return np.eye(self.ways)[self.classes]
