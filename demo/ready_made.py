"""`make demo`: start the server, teach it five classes and classify other pictures."""

import tempfile
import time
from pathlib import Path

from demo.pictures import true_label, write_pictures
from demo.server_process import ServerProcess
from fewshot import Client


def teach_and_classify(folder: Path, *server_flags: str) -> None:
    with (
        ServerProcess(folder / "data", *server_flags, show_start=True) as server,
        Client(server.url) as client,
    ):
        client.is_ready()
        start = time.perf_counter()
        episode = client.create_episode(folder / "examples")
        seconds = time.perf_counter() - start
        classes = ", ".join(f"{each.count} {each.label}" for each in episode.classes)
        print(f"\nLearned from {classes} in {seconds:.1f} s.\n")
        predictions = list(episode.predict(folder / "incoming"))
    print(f"{'picture':16}{'true label':12}{'predicted':12}confidence")
    for row in predictions:
        print(f"{row.filename:16}{true_label(row.filename):12}{row.label:12}{row.confidence:.2f}")
    right = sum(row.label == true_label(row.filename) for row in predictions)
    print(f"\n{right} of {len(predictions)} are right.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_pictures(Path(scratch))
        teach_and_classify(Path(scratch))
