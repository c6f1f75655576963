"""The HTTP service. Internal: run it with `fewshot serve`."""
