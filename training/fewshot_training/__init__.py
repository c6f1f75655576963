"""Making backbones with PyTorch. Internal: use `fewshot train` and `fewshot distill`."""
