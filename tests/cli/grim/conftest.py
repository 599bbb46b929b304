import json
from pathlib import Path

import pytest

from tests.training.synthetic import small


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """A working folder with config/ball.yaml. Gives a function that writes game.json, for it."""
    monkeypatch.chdir(tmp_path)
    Path("config").mkdir()
    behavior = small(max_steps=600, summary_freq=200)
    Path("config/ball.yaml").write_text(json.dumps({"behaviors": {"3DBall": behavior}}))

    def write(keys=(), **search):
        options = {"trainer-config-path": "config/ball.yaml", "--run-id": "ball"} | dict(keys)
        options |= {"search": search} if search else {}
        Path("game.json").write_text(json.dumps(options, indent=4))
        return "game.json"

    return write
