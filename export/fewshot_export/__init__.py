"""Weights to checked ONNX bundles, without PyTorch. Internal: use `fewshot export`."""
