"""An evaluation's results as records and as a table."""

from dataclasses import dataclass
from typing import Any

from fewshot_core.evaluation.sampling import Sampling
from fewshot_core.evaluation.scores import Scores, estimate


@dataclass(frozen=True)
class Result:
    method: str
    sampling: Sampling
    scores: Scores
    reference: Scores  # the first method's on the same episodes

    def record(self) -> dict[str, Any]:
        accuracy = estimate(self.scores.accuracies)
        gain = estimate(self.scores.accuracies - self.reference.accuracies)
        figures = {
            "accuracy": accuracy.mean,
            "ci95": accuracy.ci95,
            "gain": gain.mean,
            "gain_ci95": gain.ci95,
            "calibration_error": self.scores.calibration_error,
        }
        if self.sampling.mix == "rare":
            figures["rare_class_recall"] = estimate(self.scores.rare_recalls).mean
        rounded = {name: round(value, 2) for name, value in figures.items()}
        return {"method": self.method, **vars(self.sampling), **rounded}


def table(results: list[Result]) -> list[list[str]]:
    """Headings, then a row for each result."""
    rows = [
        [
            "shots",
            "batch",
            "method",
            "accuracy, %",
            "over the first",
            "calibration error",
            "rare recall",
        ]
    ]
    for result in results:
        record = result.record()
        is_first = result.scores is result.reference
        rows.append(
            [
                str(record["shots"]),
                record["mix"],
                result.method,
                f"{record['accuracy']:.1f} ± {record['ci95']:.1f}",
                "" if is_first else f"{record['gain']:+.1f} ± {record['gain_ci95']:.1f}",
                f"{record['calibration_error']:.1f}",
                f"{record['rare_class_recall']:.1f}" if "rare_class_recall" in record else "",
            ]
        )
    used = [n for n in range(len(rows[0])) if any(row[n] for row in rows[1:])]
    return [[row[n] for n in used] for row in rows]
