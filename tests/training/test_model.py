import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import AutoModel

from fewshot_export.built_in import download_weights
from fewshot_training.authors import from_weights
from fewshot_training.model import Architecture, build_encoder
from fewshot_training.model.cct import sine_positions
from fewshot_training.recipes import TRAINING_PRESETS


def test_the_four_streams_equal_the_authors(test_data):
    arrays = np.load(test_data / "expected/quadruple.npz")
    expected = {name: torch.from_numpy(arrays[name]) for name in arrays}
    weights = {name.removeprefix("weights/"): tensor for name, tensor in expected.items()}
    streams = (
        from_weights(weights, heads=4)
        .eval()
        .quadruple(expected["input/base"], expected["input/target"])
    )
    for name, features in streams._asdict().items():
        torch.testing.assert_close(features, expected[f"output/{name}"], atol=1e-4, rtol=0)
    torch.testing.assert_close(sine_positions(4, 16), weights["pos_embedding"])


def test_the_paper_preset_has_the_papers_size():
    encoder = build_encoder(TRAINING_PRESETS["paper"].architecture)
    assert sum(each.numel() for each in encoder.parameters() if each.requires_grad) == 9_501_889
    assert encoder.tokenise(torch.zeros(1, 3, 224, 224)).shape == (1, 196, 384)
    assert encoder.tokenise(torch.zeros(1, 3, 96, 96)).shape == (1, 36, 384)


def test_only_the_cross_streams_see_the_other_domain():
    torch.manual_seed(0)
    encoder = build_encoder(Architecture(size=32, width=16, depth=2)).eval()
    for block in encoder.blocks:
        torch.nn.init.normal_(block.qkv.weight)
    base, other_base, target = torch.randn(3, 2, 3, 32, 32)
    first, second = encoder.quadruple(base, target), encoder.quadruple(other_base, target)
    torch.testing.assert_close(first.base, encoder(base))
    torch.testing.assert_close(first.target, encoder(target))
    torch.testing.assert_close(first.target, second.target)
    assert (first.base_to_target - second.base_to_target).abs().max() > 1e-3


@pytest.mark.parametrize("side", [70, 168])
def test_quadruple_blocks_started_from_dinov2_equal_it(side):
    encoder = build_encoder(TRAINING_PRESETS["dinov2"].architecture).eval()
    encoder.load_hub(load_file(download_weights("dinov2-small")))
    base, target = torch.randn(2, 1, 3, side, side, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        expected = AutoModel.from_pretrained("facebook/dinov2-small")(target).pooler_output
        torch.testing.assert_close(
            encoder.quadruple(base, target).target, expected, atol=1e-3, rtol=0
        )
