"""Our server and the plain baseline, in alternating rounds, on images that neither has seen.

python -m benchmarks.throughput FOLDER_OF_CLASSES [--backbone B]...
"""

import argparse
import io
import socket
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import httpx2
import numpy as np
from PIL import Image

from demo.server_process import ServerProcess
from fewshot_core.sources.files import ImageFile
from fewshot_core.sources.listing import list_folder

CLIENTS, BATCH = 4, 16
LABELS = [f"class {n // 5}" for n in range(25)]

Upload = list[tuple[str, tuple[str, bytes]]]


def unseen(files: list[ImageFile], count: int, rng: np.random.Generator) -> Upload:
    """Noise in one corner defeats any cache."""
    upload = []
    for n in rng.integers(len(files), size=count):
        pixels = np.array(Image.open(io.BytesIO(files[n].read())).convert("RGB"))
        pixels[:4, :4] = rng.integers(256, size=(4, 4, 3))
        Image.fromarray(pixels).save(buffer := io.BytesIO(), "JPEG", quality=90)
        upload.append(("images", (f"{n}.jpg", buffer.getvalue())))
    return upload


def measure(url: str, examples: Upload, batches: list[Upload]) -> tuple[float, float]:
    """Images a second, and the seconds to create a 5-way 5-shot episode."""
    with httpx2.Client(base_url=url, timeout=300) as http, ThreadPoolExecutor(CLIENTS) as pool:
        start = time.perf_counter()
        created = http.post("/episodes", files=examples, data={"labels": LABELS})
        route = f"/episodes/{created.raise_for_status().json()['id']}/predict"
        ready = time.perf_counter()
        list(pool.map(lambda batch: http.post(route, files=batch).raise_for_status(), batches))
        return BATCH * len(batches) / (time.perf_counter() - ready), ready - start


@contextmanager
def baseline() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "benchmarks.baseline:app", "--log-level=error"]
        process = subprocess.Popen(
            [*command, f"--fd={listener.fileno()}"], pass_fds=[listener.fileno()]
        )
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.terminate()
            process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone", action="append", metavar="NAME_OR_BUNDLE[:PRECISION]")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=8, help="about how long each turn lasts")
    arguments = parser.parse_args()
    files, rng = list_folder(arguments.folder).files, np.random.default_rng(0)
    results: dict[str, list[tuple[float, float]]] = defaultdict(list)
    with ExitStack() as running:
        urls = {"baseline": running.enter_context(baseline())}
        for backbone in arguments.backbone or ["dinov2-small"]:
            name, _, precision = backbone.partition(":")
            data = Path(running.enter_context(tempfile.TemporaryDirectory()))
            flags = ("--backbone", name, "--precision", precision or "auto")
            urls[backbone] = running.enter_context(ServerProcess(data, *flags)).url
        for _ in range(1 + arguments.rounds):  # the first warms up, and sizes the others
            for name, url in urls.items():
                images = results[name][-1][0] * arguments.seconds if results[name] else 0
                count = CLIENTS * max(1, round(images / BATCH / CLIENTS))
                batches = [unseen(files, BATCH, rng) for _ in range(count)]
                results[name].append(measure(url, unseen(files, len(LABELS), rng), batches))
    medians = {
        name: list(map(median, zip(*turns[1:], strict=True))) for name, turns in results.items()
    }
    print("| Server | Images/s | Times the baseline | Create 5 x 5, ms |\n|---|---|---|---|")
    for name, (rate, seconds) in medians.items():
        print(
            f"| {name} | {rate:.1f} | {rate / medians['baseline'][0]:.1f} | {1000 * seconds:.0f} |"
        )


if __name__ == "__main__":
    main()
