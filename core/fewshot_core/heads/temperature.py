"""The factor that turns a head's scores into logits whose probabilities mean what they say."""

import numpy as np
from scipy.special import logsumexp

from fewshot_core.support import Floats, Support

_STEPS = np.linspace(-2.5, 2.5, 26)  # the logarithms of the factors tried, around the usual one
_PRIOR_DEVIATION = 0.7


def choose_sharpness(held_out: Floats, support: Support, usual: float) -> float:
    """The most probable factor, given each example's scores from a head fitted without it.

    A class's only example says nothing, so with one example a class the answer is `usual`.
    """
    telling = support.counts[support.classes] > 1
    scores, classes = held_out[telling], support.classes[telling]
    weights = support.weights[telling] * len(support.classes)
    margins = scores - scores[np.arange(len(scores)), classes, np.newaxis]
    factors = usual * np.exp(_STEPS)
    losses = np.array([weights @ logsumexp(factor * margins, axis=1) for factor in factors])
    return float(factors[np.argmin(losses + 0.5 * (_STEPS / _PRIOR_DEVIATION) ** 2)])
