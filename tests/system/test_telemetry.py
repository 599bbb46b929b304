import json
import os
import subprocess
import sys

import pytest

from tiltyard.system.telemetry import disable_telemetry

OFF = {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
}


@pytest.mark.parametrize("package", ["tiltyard", "mlagents_envs"])
def test_telemetry_is_off_before_any_library_loads(package):
    code = f"import json, os, sys, {package}; print(json.dumps([{{**os.environ}}, [*sys.modules]]))"
    unset = {name: value for name, value in os.environ.items() if name not in OFF}
    variables, loaded = json.loads(subprocess.check_output([sys.executable, "-c", code], env=unset))
    assert {name: variables.get(name) for name in OFF} == OFF
    assert not {"onnxruntime", "huggingface_hub", "mlflow", "wandb"} & set(loaded)


def test_a_users_choice_stands_and_an_empty_variable_is_none(monkeypatch):
    monkeypatch.setattr(os, "environ", {"ORT_DISABLE_TELEMETRY": "", "WANDB_ERROR_REPORTING": "1"})
    disable_telemetry()
    assert os.environ == OFF | {"WANDB_ERROR_REPORTING": "1"}
