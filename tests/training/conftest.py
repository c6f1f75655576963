import pytest

from fewshot_training.run import run


@pytest.fixture(scope="session")
def flags(pictures):
    """A run of a few seconds, whose base set is the larger."""
    folders = {"base": str(pictures / "examples"), "target": str(pictures / "incoming")}
    return {**folders, "steps": 6, "batch": 4}


@pytest.fixture(scope="session")
def finished(flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run(flags, folder, resume=False)
    return folder
