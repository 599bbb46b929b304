"""onnxruntime, set up for small batches."""

from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

# For a program that loaded it before Tiltyard, and for builds that ignore the variable.
onnxruntime.disable_telemetry_events()

Floats = NDArray[np.float32]


def open_session(model: onnx.ModelProto, repeats: bool = False) -> Any:
    """If it `repeats`, with the same shapes each time, its memory is planned once and kept."""
    options = onnxruntime.SessionOptions()
    # A pool of spinning threads would take cores from the game.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = repeats
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
