"""Draws runs' loss and probe accuracy against time, as SVG on standard output.

python -m benchmarks.curves RUN...
"""

import json
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure

PANELS = {"probe_accuracy": "5-shot probe, %", "loss": "loss / its first value"}


def main(runs: list[Path]) -> None:
    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, (measure, title) in zip(
        figure.subplots(1, 2, squeeze=False)[0], PANELS.items(), strict=True
    ):
        for run in runs:
            lines = map(json.loads, (run / "log.jsonl").read_bytes().splitlines())
            minutes, values = zip(
                *((line["seconds"] / 60, line[measure]) for line in lines if measure in line),
                strict=True,
            )
            unit = values[0] if measure == "loss" else 1
            axes.plot(minutes, [value / unit for value in values], label=run.name)
        axes.set(xlabel="minutes", ylabel=title)
    figure.axes[0].legend()
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(sys.stdout, format="svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main([Path(each) for each in sys.argv[1:]])
