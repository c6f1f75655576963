"""How many cores this process may really use."""

import math
import os
from pathlib import Path

_CONTAINER_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def usable_cores(quota_file: Path = _CONTAINER_QUOTA) -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    try:
        quota, period = map(int, quota_file.read_text().split())
    except (OSError, ValueError):  # no container, or a quota of "max"
        return cores
    return min(cores, math.ceil(quota / period))
