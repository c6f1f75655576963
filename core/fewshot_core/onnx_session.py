"""ONNX Runtime sessions with no telemetry, no idle spinning and no silent fall back to the CPU."""

import os
from pathlib import Path
from typing import Literal

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import

import onnxruntime

from fewshot_core.errors import SetupError

Device = Literal["auto", "cpu", "cuda"]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ERRORS_ONLY = 3


def cuda_is_installed() -> bool:
    return CUDA in onnxruntime.get_available_providers()


def open_session(
    graph: Path, provider: str = CPU, threads: int = 1
) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _ERRORS_ONLY
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    provider_options = {}
    if provider == CUDA:
        if not cuda_is_installed():
            raise SetupError(
                "This ONNX Runtime has no CUDA. Install fewshot's [gpu] extra in place of [cpu], "
                "or use --device cpu."
            )
        onnxruntime.preload_dlls()
        provider_options = {"cudnn_conv_algo_search": "HEURISTIC"}
    try:
        session = onnxruntime.InferenceSession(
            graph, options, [(provider, provider_options)], enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        raise SetupError(f"{graph} does not load: {' '.join(str(error).split())}") from error
    if session.get_providers()[0] != provider:
        raise SetupError("CUDA did not start. Check the NVIDIA driver, or use --device cpu.")
    return session
