"""The `mlp` head: a linear path solved in closed form, and a hidden layer trained beside it."""

import numpy as np
import scipy.linalg
from scipy.special import softmax

from fewshot_core.heads.head import Head
from fewshot_core.heads.temperature import choose_sharpness
from fewshot_core.support import Floats, Support

_RIDGE = 0.1  # relative to the variance of the features
_USUAL_SHARPNESS = 8.0
_HIDDEN_UNITS = 128
_MOST_DIRECTIONS = 128
_STEPS = 40
_LEARNING_RATE = 0.3
_MOMENTUM = 0.9
_WEIGHT_DECAY = 8.0  # against the loss summed over examples, so it fades as they grow in number


def fit_mlp(support: Support) -> Head:
    centre = support.weights @ support.features
    centred = support.features - centre
    deviation = max(np.sqrt(support.weights @ np.square(centred).sum(axis=1)), 1e-6)
    centred /= deviation

    linear, intercept, held_out = _solve_ridge(centred, support)
    sharpness = choose_sharpness(held_out, support, _USUAL_SHARPNESS)
    # The linear path fits its own examples almost perfectly, which would leave nothing to learn.
    # Its held-out scores show the mistakes that it will make on new images.
    scores = np.where(support.counts[support.classes, np.newaxis] > 1, held_out, support.one_hot)
    hidden, hidden_bias, readout = _train_hidden_layer(centred, sharpness * scores, support)

    weight = np.concatenate([sharpness * linear, hidden], axis=1) / deviation
    bias = np.concatenate([sharpness * intercept, hidden_bias]) - centre @ weight
    return Head(weight, bias, readout)


def _solve_ridge(features: Floats, support: Support) -> tuple[Floats, Floats, Floats]:
    """Weights, intercepts, and each example's scores had it been left out."""
    kernel = features @ features.T
    kernel[np.diag_indices_from(kernel)] += _RIDGE / (len(features) * support.weights)
    inverse = scipy.linalg.inv(kernel, overwrite_a=True, assume_a="pos")
    targets = support.one_hot
    row_sums = inverse.sum(axis=1)
    intercept = row_sums @ targets / row_sums.sum()  # unpenalised
    duals = inverse @ (targets - intercept)  # [examples, ways]
    diagonal = np.diag(inverse) - row_sums**2 / row_sums.sum()
    return features.T @ duals, intercept, targets - duals / diagonal[:, np.newaxis]


def _train_hidden_layer(
    features: Floats, linear_logits: Floats, support: Support
) -> tuple[Floats, Floats, Floats]:
    """Gradient descent on the cross-entropy, within the few directions that the examples span."""
    rng = np.random.default_rng(0)
    sketch = rng.standard_normal((len(features), min(len(features), _MOST_DIRECTIONS)))
    basis, _ = scipy.linalg.qr(features.T @ sketch, mode="economic")  # [features, directions]
    inputs = np.column_stack([features @ basis, np.full(len(features), 0.25)])  # with a bias input
    first = rng.standard_normal((inputs.shape[1], _HIDDEN_UNITS)) * np.sqrt(2 / _HIDDEN_UNITS)
    readout = np.zeros((_HIDDEN_UNITS, support.ways))  # so training starts at the linear solution
    first_velocity, readout_velocity = np.zeros_like(first), np.zeros_like(readout)
    targets, weights = support.one_hot, support.weights[:, np.newaxis]
    decay = _WEIGHT_DECAY / len(features)
    for _ in range(_STEPS):
        hidden = np.maximum(inputs @ first, 0)
        errors = weights * (softmax(linear_logits + hidden @ readout, axis=1) - targets)
        first_velocity = _MOMENTUM * first_velocity + inputs.T @ (errors @ readout.T * (hidden > 0))
        readout_velocity = _MOMENTUM * readout_velocity + hidden.T @ errors + decay * readout
        first -= _LEARNING_RATE * first_velocity
        readout -= _LEARNING_RATE * readout_velocity
    return basis @ first[:-1], 0.25 * first[-1], readout
