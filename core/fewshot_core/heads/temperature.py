"""The factor that turns a head's scores into logits whose probabilities mean what they say."""

import numpy as np

from fewshot_core.support import Classes, Floats

_STEPS = np.linspace(-2.5, 2.5, 26)  # the logarithms of the factors tried, around the usual one
_PRIOR_DEVIATION = 0.7


def choose_sharpness(held_out: Floats, classes: Classes, usual: float) -> float:
    """The most probable factor, given each example's scores from a head fitted without it.

    A class's only example says nothing, so with one example a class the answer is `usual`.
    """
    scores, truth = held_out[classes.telling], classes.numbers[classes.telling]
    weights = classes.weights[classes.telling] * len(classes.numbers)
    # Shifted once for all factors. SciPy's `logsumexp` would take most of a small fit's time.
    below_best = scores - scores.max(axis=1, keepdims=True)
    factors = usual * np.exp(_STEPS)
    losses = np.array([weights @ np.log(np.exp(each * below_best).sum(axis=1)) for each in factors])
    losses -= factors * (weights @ below_best[np.arange(len(scores)), truth])
    return float(factors[np.argmin(losses + 0.5 * (_STEPS / _PRIOR_DEVIATION) ** 2)])
