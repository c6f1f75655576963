"""Images, backbones and few-shot methods. Internal: programs should import `fewshot`.

This file imports nothing, because the SDK uses `sources` without NumPy or Pillow installed.
"""
