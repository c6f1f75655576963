"""What a run shows and records: a progress bar, `log.jsonl`, TensorBoard curves and warnings."""

import json
import logging
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from fewshot_core.files import replacing

_STEPS_A_LINE = 20
_BAR = "{desc} {percentage:3.0f}%|{bar}| {elapsed} spent, {remaining} left{postfix}"
_SETTLED = 0.1  # before this share of a run, a young network looks collapsed
_COLLAPSED_BELOW = {"spread": 1e-3, "base_information": 0.02, "target_information": 0.02}

_log = logging.getLogger("fewshot")


class Journal:
    def __init__(self, folder: Path, step: int, progress: float) -> None:
        self._path = folder / "log.jsonl"
        self._forget_after(step)
        self._curves = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1)
        self._bar = tqdm(
            desc="Training",
            total=1.0,
            initial=progress,
            bar_format=_BAR,
            smoothing=0,
            mininterval=1,
        )
        self._recent: dict[str, list[float]] = defaultdict(list)
        self._shown: dict[str, str] = {}
        self._warned = False

    def record(
        self, step: int, seconds: float, progress: float, measures: dict[str, float]
    ) -> None:
        for name, value in measures.items():
            self._recent[name].append(value)
        self._bar.update(progress - self._bar.n)
        if step % _STEPS_A_LINE and progress < 1 and "probe_accuracy" not in measures:
            return
        means = {name: fmean(values) for name, values in self._recent.items()}
        self._recent.clear()
        with self._path.open("a", encoding="utf-8") as file:
            print(json.dumps({"step": step, "seconds": round(seconds, 1), **means}), file=file)
        for name, value in means.items():
            self._curves.add_scalar(name, value, step)
        self._shown |= {
            name: f"{means[name]:.3g}" for name in ("loss", "probe_accuracy") if name in means
        }
        self._bar.set_postfix(self._shown, refresh=False)
        if progress > _SETTLED and not self._warned:
            self._warn_of_collapse(means)

    def close(self) -> None:
        self._bar.close()
        self._curves.close()

    def _warn_of_collapse(self, means: dict[str, float]) -> None:
        for name, floor in _COLLAPSED_BELOW.items():
            if means.get(name, floor) < floor:
                self._warned = True
                self._bar.clear()
                _log.warning(
                    "The network may have collapsed: %s is %.2g, so it gives every image nearly "
                    "the same output. Try varied images, a larger --batch or another --preset.",
                    name,
                    means[name],
                )
                return

    def _forget_after(self, step: int) -> None:
        """A killed run logged steps that its checkpoint lacks, and perhaps half a line."""
        lines = self._path.read_bytes().splitlines(keepends=True) if self._path.exists() else []
        with replacing(self._path) as file:
            file.writelines(
                line for line in lines if line.endswith(b"\n") and json.loads(line)["step"] <= step
            )
