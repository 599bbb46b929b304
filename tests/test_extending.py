"""The examples in docs/development.md work as they are written."""

import re
import sys
from pathlib import Path
from types import ModuleType

from tests.training.experts import Point, aim
from tests.training.synthetic import prepare, small
from tiltyard.config import trainer_types

PAGE = Path(__file__).parents[1] / "docs" / "development.md"
BLOCK, BLOCK_TEST, LEARNER, LINE = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.S)


def test_the_block(monkeypatch):
    module = ModuleType("tiltyard.networks.residual")
    exec(BLOCK, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(f"{BLOCK_TEST}\ntest_residual()", names := {})
    assert names["Residual"](4).layers[0].weight.shape == (4, 4)


def test_the_learner_learns_and_resumes(tmp_path, monkeypatch):
    module = ModuleType("tiltyard.learners.reinforce")
    exec(LEARNER, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.setattr("tiltyard.learners.reinforce", module, raising=False)
    for name, entry in eval(f"{{{LINE}}}", vars(trainer_types)).items():
        monkeypatch.setitem(trainer_types.TRAINER_TYPES, name, entry)

    def score(steps, **flags):
        behavior = small("reinforce", max_steps=steps, hyperparameters={"learning_rate": 0.02})
        loop = prepare(aim(0, Point), tmp_path, {"behaviors": {"Aim": behavior}}, **flags)
        return loop.run().behaviors["Aim"].score

    assert score(100) < 0.5 < 0.8 < score(5000, resume=True)
