"""Keeping Tiltyard's dependencies from reporting to their makers."""

import os

# Each library reads its variable as it loads. Child processes inherit them.
_OPT_OUTS = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
}


def disable_telemetry() -> None:
    """A variable that the user has set keeps its value."""
    os.environ.update({name: off for name, off in _OPT_OUTS.items() if not os.environ.get(name)})
