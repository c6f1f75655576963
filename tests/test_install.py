"""A built wheel, in a new environment outside the checkout."""

import subprocess
import sys

from demo.server_process import ServerProcess
from fewshot import Client
from tests.helpers import ROOT, assert_one_line_failure


def test_the_wheel_installs_as_the_sdk_alone_and_then_as_a_server(server, pictures, tmp_path):
    def run(*command, check=True):
        result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert result.returncode == 0 or not check, result.stderr
        return result

    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    run(sys.executable, "-m", "venv", "--without-pip", "env")
    (wheel,) = tmp_path.glob("*.whl")
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/fewshot"
    pip = (sys.executable, "-m", "pip", "--python", python)

    run(*pip, "install", wheel)
    assert "numpy" not in run(*pip, "list").stdout
    program = (
        "import fewshot, sys;"
        "print(len(fewshot.Client(sys.argv[1]).create_episode(sys.argv[2]).classes))"
    )
    assert run(python, "-c", program, server.url, pictures / "examples").stdout == "5\n"
    assert_one_line_failure(run(command, "serve", check=False), "pip install '.[cpu]'")

    run(*pip, "install", "--no-compile", f"{wheel}[cpu]")
    assert "torch" not in run(*pip, "list").stdout
    empty_cache = {"FEWSHOT_CACHE_DIR": str(tmp_path / "cache")}
    with (
        ServerProcess(
            tmp_path / "data", command=[str(command)], variables=empty_cache
        ) as installed,
        Client(installed.url) as client,
    ):
        episode = client.create_episode(pictures / "examples")
        assert episode.predict(pictures / "incoming/grass-1.png")[0].label == "grass"
    assert (
        "tissue-4.png"
        in run(command, "classify", pictures / "examples", pictures / "incoming").stdout
    )
