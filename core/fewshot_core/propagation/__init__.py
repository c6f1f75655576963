"""Propagations: each lets the images of one batch inform each other's answers."""

from fewshot_core.propagation.fitted import Propagation, answer_alone
from fewshot_core.propagation.neighbours import propagate_to_neighbours

DEFAULT_PROPAGATION = "neighbours"
PROPAGATIONS: dict[str, Propagation] = {"neighbours": propagate_to_neighbours, "none": answer_alone}
