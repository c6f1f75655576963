"""One episode's classifier: raw features in, labelled answers out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from fewshot_core.bundle import FeaturePart
from fewshot_core.feature_space import FeatureSpace
from fewshot_core.heads import DEFAULT_HEAD, HEADS
from fewshot_core.propagation import DEFAULT_PROPAGATION, PROPAGATIONS
from fewshot_core.propagation.fitted import Fitted
from fewshot_core.support import Features, Floats, Support

_DECIMALS = 6  # hides the last bits, which depend on how a matrix product was blocked


@dataclass(frozen=True)
class Answer:
    label: str
    confidence: float
    probabilities: dict[str, float]  # the most probable first


class Classifier:
    """Immutable once fitted. The order of the examples makes no difference."""

    def __init__(
        self,
        embeddings: Sequence[Features],
        labels: Sequence[str],
        parts: Sequence[FeaturePart],
        head: str = DEFAULT_HEAD,
    ) -> None:
        order = sorted(range(len(labels)), key=lambda n: (embeddings[n].tobytes(), labels[n]))
        raw = np.stack([embeddings[n] for n in order])
        self.labels = sorted(set(labels))
        numbers = {label: n for n, label in enumerate(self.labels)}
        self._space = FeatureSpace.choose(parts, raw)
        support = Support(self._space.transform(raw), np.array([numbers[labels[n]] for n in order]))
        self._fitted = Fitted(support, HEADS[head](support), HEADS[head])

    @property
    def nbytes(self) -> int:
        return self._fitted.support.features.nbytes + self._fitted.head.weight.nbytes

    def probabilities(
        self, embeddings: Sequence[Features], propagation: str = DEFAULT_PROPAGATION
    ) -> Floats:
        """[queries, ways], in the order of `labels`."""
        # Copies of an image count once, and the order of a batch makes no difference.
        keys = [embedding.tobytes() for embedding in embeddings]
        distinct = dict(zip(keys, embeddings, strict=True))
        rows = {key: row for row, key in enumerate(sorted(distinct))}
        queries = self._space.transform(np.stack([distinct[key] for key in rows]))
        logits = PROPAGATIONS[propagation if len(queries) > 1 else "none"](self._fitted, queries)
        probabilities: Floats = softmax(logits, axis=1)
        return probabilities[[rows[key] for key in keys]]

    def answer(
        self,
        embeddings: Sequence[Features],
        propagation: str = DEFAULT_PROPAGATION,
        top_k: int | None = None,
    ) -> list[Answer]:
        if not embeddings:
            return []
        return [self._answer(row, top_k) for row in self.probabilities(embeddings, propagation)]

    def _answer(self, probabilities: Floats, top_k: int | None) -> Answer:
        rounded = probabilities.round(_DECIMALS)
        best = np.argsort(-rounded, kind="stable")[:top_k]
        ranked = dict(zip([self.labels[n] for n in best], rounded[best].tolist(), strict=True))
        return Answer(self.labels[best[0]], float(rounded[best[0]]), ranked)
