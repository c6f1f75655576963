"""An episode's model as a TorchServe archive."""

import io
import json
import zipfile
from importlib.resources import files

# The archive carries the decoder that it was made with, so it needs no fewshot where it runs.
_DECODER = ("__init__", "crop", "errors", "formats", "images", "limits")
_REQUIREMENTS = "numpy\nonnxruntime\npillow\npillow-heif\n"


def model_archive(model: bytes, name: str, version: str) -> bytes:
    description = {
        "modelName": name,
        "modelVersion": version,
        "serializedFile": "model.onnx",
        "handler": "handler.py",
        "requirementsFile": "requirements.txt",
    }
    manifest = {"runtime": "python", "archiverVersion": "0.12.0", "model": description}
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("MAR-INF/MANIFEST.json", json.dumps(manifest))
        archive.writestr("model.onnx", model)
        archive.writestr("requirements.txt", _REQUIREMENTS)
        archive.writestr("handler.py", (files(__name__) / "handler.py").read_bytes())
        for module in _DECODER:
            source = files("fewshot_core") / f"{module}.py"
            archive.writestr(f"fewshot_core/{module}.py", source.read_bytes())
    return buffer.getvalue()
