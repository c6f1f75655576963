"""What a propagation is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass

from fewshot_core.heads.head import FitHead, Head
from fewshot_core.support import Features, Floats, Support


@dataclass(frozen=True)
class Fitted:
    support: Support
    head: Head
    fit_head: FitHead  # for methods that move the examples and fit again


Propagation = Callable[[Fitted, Features], Floats]  # to logits, [queries, ways]


def answer_alone(fitted: Fitted, queries: Features) -> Floats:
    """The `none` propagation."""
    return fitted.head.logits(queries)
