"""ADAPTER's objective: DINO on a base and a target domain at once, through quadruple blocks."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from fewshot_training.model import Encoder
from fewshot_training.objectives.dino_loss import DinoHead, DinoLoss
from fewshot_training.objectives.objective import Batch, Measures, Objective, spread
from fewshot_training.recipes import Recipe, cosine

_DOMAINS = ("base", "target")


class TwoDomainDino(Objective):
    def __init__(self, encoder: Encoder, recipe: Recipe, cross_attention: bool) -> None:
        super().__init__(encoder, recipe.augmentation)
        self._settings = recipe.dino
        self._cross_attention = cross_attention
        features = encoder.architecture.feature_size * (2 if cross_attention else 1)
        self.heads = nn.ModuleList(DinoHead(features, recipe.dino) for _ in _DOMAINS)
        self.losses = nn.ModuleList(DinoLoss(recipe.dino) for _ in _DOMAINS)
        # As in the authors' code, the teacher runs with dropout and stochastic depth on.
        self.teacher = deepcopy(encoder).requires_grad_(False)
        self.teacher_heads = deepcopy(self.heads).requires_grad_(False)

    @property
    def result(self) -> Encoder:
        return self.teacher

    def forward(self, base: Batch, target: Batch) -> Measures:
        size, batches = self.encoder.architecture.size, (base, target)
        with torch.autocast(base.images.device.type, enabled=False):
            crops = [[self.augmentation.global_views(each.images, size) for each in batches]]
            if self.augmentation.local_crops:
                crops.append([self.augmentation.local_views(each.images, size) for each in batches])
        with torch.no_grad():
            taught = self._read(self.teacher, *crops[0])
        learned = [self._read(self.encoder, *pair) for pair in crops]

        measures: Measures = {}
        by_view = (-1, len(base.images))
        for n, domain in enumerate(_DOMAINS):
            student = self.heads[n](torch.cat([features[n] for features in learned]))
            teacher = self.teacher_heads[n](taught[n])
            outcome = self.losses[n](student.unflatten(0, by_view), teacher.unflatten(0, by_view))
            measures[f"{domain}_loss"], measures[f"{domain}_information"] = outcome
        loss = measures["base_loss"] + measures["target_loss"]
        return {"loss": loss, **measures, "spread": spread(taught[1])}

    def before_update(self, position: float) -> None:
        if position < self._settings.frozen_until:
            for head in self.heads:
                head.get_parameter("last_layer.weight").grad = None

    @torch.no_grad()
    def after_update(self, position: float) -> None:
        share = 1 - cosine(self._settings.teacher_momentum, position)
        for teacher, student in ((self.teacher, self.encoder), (self.teacher_heads, self.heads)):
            for average, weight in zip(teacher.parameters(), student.parameters(), strict=True):
                average.lerp_(weight, share)

    def _read(self, encoder: Encoder, base: Tensor, target: Tensor) -> tuple[Tensor, ...]:
        """What the base head and the target head are given."""
        if not self._cross_attention:
            return encoder.forward(torch.cat([base, target])).chunk(2)
        return encoder.quadruple(base, target).by_domain()
