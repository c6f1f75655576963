"""Measuring few-shot methods on a labelled set of images."""
