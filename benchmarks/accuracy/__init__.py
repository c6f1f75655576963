"""Writes docs/accuracy.md. Run it as `python -m benchmarks.accuracy DATA --runs RUN RUN`."""
