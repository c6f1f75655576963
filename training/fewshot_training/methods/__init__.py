"""The papers' slow few-shot methods in PyTorch, for `fewshot evaluate`."""
