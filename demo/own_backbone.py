"""`make demo-cct`: train a CCT, export it, serve it and classify with it."""

import subprocess
import tempfile
from importlib.resources import files
from itertools import product
from pathlib import Path

from PIL import Image

from demo.pictures import PHOTOGRAPHS, TILE, photograph, tile, write_pictures
from demo.ready_made import teach_and_classify
from demo.server_process import FEWSHOT

EVERYDAY = ("astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg")


def write_training_pictures(folder: Path) -> None:
    """The target tiles come from the strip between the examples and the pictures to classify."""
    for name in ("base", "target"):
        (folder / name).mkdir()
    for label in PHOTOGRAPHS:
        picture = photograph(label)
        for left, top in product(range(100, 201, 25), range(0, 401, 25)):
            tile(picture, left, top).save(folder / "target" / f"{label}-{left}-{top}.png")
    for name in EVERYDAY:
        with (files("skimage.data") / name).open("rb") as file:
            picture = Image.open(file).convert("RGB")
        for left, top in product(*(range(0, side - TILE, 40) for side in picture.size)):
            tile(picture, left, top).save(folder / "base" / f"{left}-{top}-{name}")


def main(folder: Path) -> None:
    write_pictures(folder)
    write_training_pictures(folder)
    for command in (
        "train --base base --target target --out run --preset small --minutes 1.5",
        "export run --out my-cct",
    ):
        print(f"\n$ fewshot {command}", flush=True)
        subprocess.run([*FEWSHOT, *command.split()], cwd=folder, check=True)
    print("\n$ fewshot serve --backbone my-cct", flush=True)
    teach_and_classify(folder, "--backbone", str(folder / "my-cct"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
