import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from benchmarks.peers import import_alone
from demo.pictures import photograph
from fewshot_training import augment
from fewshot_training.cluster import Cluster
from fewshot_training.data import shuffled_indices
from fewshot_training.learner import Learner
from fewshot_training.model import Architecture, build_encoder
from fewshot_training.model.encoder import normalise, to_unit_range
from fewshot_training.objectives.dino_loss import DinoLoss
from fewshot_training.objectives.objective import Batch
from fewshot_training.objectives.two_domain_dino import TwoDomainDino
from fewshot_training.recipes import TRAINING_PRESETS, Dino

PAPER = TRAINING_PRESETS["paper"]


@pytest.mark.parametrize("views", [2, 10])
def test_the_loss_and_its_centre_equal_lightlys(views):
    DINOLoss = import_alone("lightly.loss.dino_loss", "lightly.models.modules").DINOLoss  # noqa: N806
    torch.manual_seed(0)
    ours, theirs = DinoLoss(Dino(outputs=50)), DINOLoss(50, 0.04, 0.04)
    for _ in range(3):
        student, teacher = torch.randn(views, 5, 50) / 3, torch.randn(2, 5, 50) / 3
        torch.testing.assert_close(ours(student, teacher)[0], theirs(list(teacher), list(student)))


def test_the_papers_schedules():
    rates = [PAPER.optimisation.learning_rate_at(epoch / 500, 1) for epoch in (0, 5, 10, 255, 500)]
    peak = 2.5e-4 * 16 / 256
    assert rates == pytest.approx([0, peak / 2, peak, (peak + 5e-7) / 2, 5e-7])
    assert PAPER.optimisation.learning_rate_at(10 / 500, 4) == pytest.approx(4 * peak)


@pytest.mark.parametrize(("epoch", "frozen"), [(0.5, True), (100, False)])
def test_one_step_of_the_papers_recipe(epoch, frozen):
    torch.manual_seed(0)
    recipe = replace(PAPER, dino=replace(PAPER.dino, outputs=32, hidden=16))
    objective = TwoDomainDino(build_encoder(Architecture(size=48, width=16, depth=2)), recipe, True)
    learner = Learner(
        objective,
        replace(recipe.optimisation, learning_rate=1),
        Cluster(torch.device("cpu")),
        "fp32",
    )
    before = {name: weight.detach().clone() for name, weight in objective.named_parameters()}
    learner.step([Batch(torch.rand(3, 3, 48, 48), torch.arange(3))] * 2, progress=epoch / 200)

    after = dict(objective.named_parameters())
    still = {
        name for name in after if after[name].requires_grad and after[name].equal(before[name])
    }
    last_layers = {"heads.0.last_layer.weight", "heads.1.last_layer.weight"}
    assert still - {"encoder.score.bias"} == (last_layers if frozen else set())
    momentum = 1 - 0.004 * (1 + np.cos(np.pi * epoch / 500)) / 2
    average = (
        momentum * before["teacher.stem.0.weight"] + (1 - momentum) * after["encoder.stem.0.weight"]
    )
    torch.testing.assert_close(after["teacher.stem.0.weight"], average, atol=1e-7, rtol=0)
    assert max(weight.grad.norm() for weight in after.values() if weight.grad is not None) < 3.001
    assert not objective.losses[0].centre.equal(objective.losses[1].centre)


@pytest.mark.parametrize(
    ("ours", "pillows"),
    [
        (augment._brighten, ImageEnhance.Brightness),
        (augment._contrast, ImageEnhance.Contrast),
        (augment._saturate, ImageEnhance.Color),
    ],
)
def test_colour_jitter_equals_pillows(ours, pillows):
    picture = photograph("tissue").resize((32, 32))

    def tensor(image: Image.Image):
        return to_unit_range(torch.tensor(np.asarray(image))[None])

    changed = ours(tensor(picture), torch.full((1, 1, 1, 1), 0.3)).clamp(0, 1)
    torch.testing.assert_close(changed, tensor(pillows(picture).enhance(1.3)), atol=2 / 255, rtol=0)


def test_a_third_of_a_turn_of_hue_makes_red_green():
    red, green = torch.eye(3)[:2, None, :, None, None]
    torch.testing.assert_close(augment._shift_hue(red, torch.full((1, 1, 1, 1), 1 / 3)), green)


def test_crops_have_the_stated_areas_and_half_are_mirrored():
    torch.manual_seed(0)
    ramp = (torch.arange(64) + 0.5) / 64
    image = torch.stack([ramp.expand(64, 64), ramp[:, None].expand(64, 64), torch.zeros(64, 64)])
    crops = PAPER.augmentation._crop(image.expand(400, 3, 64, 64), 16, (0.05, 0.4))
    widths, heights = ((crops[:, :2, -1, -1] - crops[:, :2, 0, 0]) * 16 / 15).T
    areas = widths.abs() * heights
    assert 0.045 < areas.min() < 0.06 < 0.38 < areas.max() < 0.41
    assert 0.4 < (widths < 0).float().mean() < 0.6


def test_views_come_in_the_order_of_their_images():
    greys = torch.tensor([0.1, 0.3]).view(2, 1, 1, 1).expand(2, 3, 56, 56)
    plain = replace(PAPER.augmentation, jitter=0)
    for views, shape in (
        (plain.global_views(greys, 56), (4, 3, 56, 56)),
        (plain.local_views(greys, 56), (16, 3, 24, 24)),
    ):
        assert views.shape == shape
        torch.testing.assert_close(
            views[..., 5, 5], normalise(greys)[..., 5, 5].repeat(len(views) // 2, 1)
        )


@given(st.integers(1, 20), st.integers(1, 30))
def test_every_pass_shows_every_image_once_whatever_the_batch(size, batch):
    starts = itertools.takewhile(lambda start: start < 3 * size, itertools.count(0, batch))
    stream = np.concatenate([shuffled_indices(size, (0,), start, batch) for start in starts])
    assert (np.sort(stream[: 3 * size].reshape(3, size)) == np.arange(size)).all()
