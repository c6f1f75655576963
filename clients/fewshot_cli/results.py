"""Predictions as a table for a terminal, or as CSV for a spreadsheet."""

import csv
import os
import re
from collections.abc import Sequence
from pathlib import Path

from fewshot import Prediction
from fewshot_core.errors import InputError

# Text that a spreadsheet would run as a formula, or turn into a number, a date or a truth value.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NOT_KEPT_AS_TEXT = re.compile(
    rf"\s*[=+\-@'#].*|true|false|(?=.*\d)([\d\s.,:/%$€£()+\-et]|[ap]m|{_MONTH})+",
    re.IGNORECASE | re.DOTALL,
)


def check_csv_path(out: Path, examples: Path) -> None:
    """Fail before the work is done, not after."""
    if (
        out.is_dir()
        or not out.parent.is_dir()
        or not os.access(out if out.exists() else out.parent, os.W_OK)
    ):
        raise InputError(f"--out: {out} cannot be written. Name a file in a folder that exists.")
    if out.exists() and examples.exists() and out.samefile(examples):
        raise InputError(f"--out: {out} holds the examples. Name another file.")


def write_csv(rows: Sequence[Prediction], out: Path) -> None:
    with out.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the byte order mark
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["filename", "label", "confidence", "error"])
        for row in rows:
            confidence = "" if row.confidence is None else round(row.confidence, 4)
            writer.writerow(
                [as_text(row.filename), as_text(row.label), confidence, as_text(row.error)]
            )


def as_text(cell: str | None) -> str:
    """A leading apostrophe keeps a cell as text. Removing one restores the original."""
    return f"'{cell}" if cell and _NOT_KEPT_AS_TEXT.fullmatch(cell) else cell or ""


def print_table(rows: Sequence[Prediction]) -> None:
    lines = [("filename", "label", "confidence")] + [
        (row.filename, row.label or "(skipped)", f"{row.confidence:.2f}" if row.label else "")
        for row in rows
    ]
    first, second = (max(len(line[column]) for line in lines) for column in (0, 1))
    for filename, label, confidence in lines:
        print(f"{filename:{first}}  {label:{second}}  {confidence}".rstrip())
