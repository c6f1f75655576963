"""The `neighbours` propagation: features and scores spread between mutual near neighbours.

Nothing here assumes that the classes are equally common in the batch.
"""

import numpy as np
import scipy.linalg

from fewshot_core.propagation.fitted import Fitted
from fewshot_core.support import Features, Floats, Support

_STRENGTH = 0.45  # with one example a class; it falls with the square root of their number
_WIDEST_REACH = 4.0  # in ranks
_QUERIES_PER_RANK = 16
_RANKS_KEPT = 24  # beyond six times the reach, an edge weighs next to nothing
_SCALE_NEIGHBOURS = 10
_MOST_EXAMPLES = 256  # more would be slow to refit for each batch, and gain little from moving


def propagate_to_neighbours(fitted: Fitted, queries: Features) -> Floats:
    support, head = fitted.support, fitted.head
    moving = len(support.classes) if len(support.classes) <= _MOST_EXAMPLES else 0
    points = np.concatenate([support.features[:moving], queries])
    edges = mutual_neighbours(points, min(len(queries) / _QUERIES_PER_RANK, _WIDEST_REACH))
    edges[:moving, :moving] *= support.classes[:moving, np.newaxis] == support.classes[:moving]
    edges *= _STRENGTH / np.sqrt(support.shots)

    # Smoothing is (I + L)⁻¹, where L is the graph's Laplacian.
    system = scipy.linalg.cho_factor(np.diag(1 + edges.sum(axis=1)) - edges, overwrite_a=True)
    if moving:
        mixtures = scipy.linalg.cho_solve(system, np.eye(len(points), moving)).T
        head = fitted.fit_head(Support(mixtures.astype(np.float32) @ points, support.classes))
    # The first layer is affine, so smoothing its few outputs equals smoothing the many features.
    return head.logits_from(scipy.linalg.cho_solve(system, head.first_layer(points))[moving:])


def mutual_neighbours(points: Features, reach: float) -> Floats:
    """Edge weights, which fall with the worse of the two ranks that a pair give each other."""
    centred = points - points.mean(axis=0)
    distances = centred @ centred.T
    lengths = np.diag(distances).copy()
    distances = np.maximum(lengths + lengths[:, np.newaxis] - 2 * distances, 0)
    np.fill_diagonal(distances, np.inf)

    # Dividing by each point's local scale keeps dense regions from being everyone's neighbours.
    local = min(_SCALE_NEIGHBOURS, len(points) - 1)
    distances /= np.sqrt(np.partition(distances, local - 1)[:, :local].mean(axis=1) + 1e-12)

    kept = min(_RANKS_KEPT, len(points) - 1)
    nearest = np.argpartition(distances, kept - 1)[:, :kept]
    order = np.argsort(np.take_along_axis(distances, nearest, axis=1))
    edges = np.zeros(distances.shape)
    weights = np.exp(-np.arange(kept) / reach)
    np.put_along_axis(edges, np.take_along_axis(nearest, order, axis=1), weights, axis=1)
    return np.minimum(edges, edges.T)
