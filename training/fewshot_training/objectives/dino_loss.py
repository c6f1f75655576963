"""DINO's projection head and loss (Caron et al., 2021)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fewshot_training.cluster import mean_across_processes
from fewshot_training.model.encoder import initialise_linear
from fewshot_training.recipes import Dino


class DinoHead(nn.Module):
    def __init__(self, features: int, settings: Dino) -> None:
        super().__init__()
        self.mlp = nn.Sequential()
        for inputs in (features, settings.hidden):
            self.mlp.append(nn.Linear(inputs, settings.hidden))
            if settings.batch_norm:
                self.mlp.append(nn.BatchNorm1d(settings.hidden, track_running_stats=False))
            self.mlp.append(nn.GELU())
        self.mlp.append(nn.Linear(settings.hidden, settings.bottleneck))
        self.mlp.apply(initialise_linear)
        self.last_layer = nn.Linear(settings.bottleneck, settings.outputs, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        directions = functional.normalize(self.last_layer.weight)  # weight norm, with a gain of 1
        return functional.linear(functional.normalize(self.mlp(features)), directions)


class DinoLoss(nn.Module):
    centre: Tensor

    def __init__(self, settings: Dino) -> None:
        super().__init__()
        self._settings = settings
        self.register_buffer("centre", torch.zeros(settings.outputs))

    def forward(self, student: Tensor, teacher: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and how much the teacher's choices say about the image, in nats.

        `teacher` is [2, batch, outputs]; `student` is [views, batch, outputs], those two first.
        """
        student, teacher = student.float(), teacher.float()
        targets = ((teacher - self.centre) / self._settings.teacher_temperature).softmax(dim=-1)
        for _ in range(self._settings.sinkhorn_rounds):  # as in DINOv2: use every output equally
            usage = mean_across_processes(targets.mean(dim=(0, 1)))
            targets = functional.normalize(targets / usage.clamp(min=1e-30), p=1, dim=-1)
        guesses = (student / self._settings.student_temperature).log_softmax(dim=-1)
        other_views = guesses.sum(dim=0) - guesses[: len(targets)]
        loss = -(targets * other_views).sum(dim=-1).mean() / (len(student) - 1)

        batch_centre = mean_across_processes(teacher.mean(dim=(0, 1)))
        self.centre.lerp_(batch_centre, 1 - self._settings.centre_momentum)
        return loss, _entropy(targets.mean(dim=(0, 1))) - _entropy(targets).mean()


def _entropy(probabilities: Tensor) -> Tensor:
    return -torch.xlogy(probabilities, probabilities).sum(dim=-1)
