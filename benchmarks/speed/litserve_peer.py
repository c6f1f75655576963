"""The same job on LitServe, with batching, and PyTorch at whichever precision is fastest here."""

import argparse
import copy
import time
from typing import Any

import litserve
import numpy as np
import torch
from fastapi import Request
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoModel

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)

Decoded = tuple[torch.Tensor, list[str]]


class FewShot(litserve.LitAPI):  # type: ignore[misc]
    """A request with labels fits the classifier, and one without uses it."""

    def setup(self, device: str) -> None:
        model: Any = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        quantise: Any = torch.ao.quantization.quantize_dynamic
        models = [model, quantise(model, {torch.nn.Linear})]
        if torch.cpu.get_capabilities().get("avx512_bf16"):
            models.append(copy.deepcopy(model).bfloat16())
        self.model = min(models, key=_seconds)

    def decode_request(self, request: Request) -> Decoded:
        form: Any = request  # LitServe reads the annotation, and then passes the parsed form
        files = form.getlist("images")
        pictures = [Image.open(each.file).convert("RGB").resize((224, 224)) for each in files]
        pixels = (np.array(pictures, dtype=np.float32) / 255 - MEAN) / DEVIATION
        return torch.from_numpy(pixels).permute(0, 3, 1, 2), form.getlist("labels")

    def batch(self, inputs: list[Decoded]) -> list[Decoded]:
        return inputs

    def predict(self, requests: list[Decoded]) -> list[dict[str, Any]]:
        features = _embed(self.model, torch.cat([pixels for pixels, _ in requests]))
        replies = []
        for rows, (_, labels) in zip(
            torch.split(features, [len(each) for each, _ in requests]), requests, strict=True
        ):
            if labels:
                self.head = LogisticRegression(max_iter=1000).fit(rows, labels)
            replies.append({"probabilities": self.head.predict_proba(rows).tolist()})
        return replies


def _embed(model: Any, pixels: torch.Tensor) -> torch.Tensor:
    with torch.inference_mode():
        features: torch.Tensor = model(pixels.to(model.dtype)).pooler_output.float()
    return features


def _seconds(model: Any) -> float:
    for _ in range(2):  # the first warms up
        start = time.perf_counter()
        _embed(model, torch.randn(2, 3, 224, 224))
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    server = litserve.LitServer(
        FewShot(max_batch_size=8, batch_timeout=0.005), accelerator="cpu", timeout=False
    )
    server.run("127.0.0.1", parser.parse_args().port, generate_client_file=False)
