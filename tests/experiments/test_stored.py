"""Studies that released versions wrote must carry on in every later one.

`stored/format-N.log` is never regenerated. A new format adds one, made by `write_stored_study`.
"""

import shutil
from contextlib import suppress
from pathlib import Path

import pytest

import tiltyard
from tests.experiments.scripted import Killed, Scripted
from tests.experiments.test_search import RATES, closeness, config, ranking

STORED = Path(__file__).with_name("stored")
PARAMETERS = RATES | {
    "hyperparameters.batch_size": {"low": 16, "high": 512},
    "network_settings.hidden_units": [8, [16, 8]],
}
CONFIG = config(method="bayesian", parameters=PARAMETERS, trials=9, reruns=1, finalists=2)


def write_stored_study(version):
    def score(settings):
        name = settings.checkpoint_settings.run_id
        if name == "ppo_07":
            executor.kill_at = executor.polls + 3
        return "failed" if name == "ppo_01" else closeness(settings) * (name != "ppo_06")

    with pytest.MonkeyPatch.context() as monkeypatch, suppress(Killed):
        executor = Scripted(monkeypatch, score)
        tiltyard.search(CONFIG, seed=1, results_dir=STORED / "scratch", quiet=True)
    (STORED / "scratch" / "ppo_search" / "study.log").rename(STORED / f"format-{version}.log")
    shutil.rmtree(STORED / "scratch")


@pytest.mark.parametrize("name", ["format-1.log"])
def test_a_stored_study_carries_on(tmp_path, monkeypatch, name):
    (tmp_path / "ppo_search").mkdir()
    shutil.copy(STORED / name, tmp_path / "ppo_search" / "study.log")
    executor = Scripted(monkeypatch, lambda settings: 100 + closeness(settings))
    trials = ranking(tiltyard.search(CONFIG, results_dir=tmp_path, quiet=True))

    assert executor.ended[:3] == ["ppo_01", "ppo_07", "ppo_08"]  # failed, killed and new
    killed = executor.started[1]
    assert (killed.env_settings.seed, killed.checkpoint_settings.resume_if_exists) == (8, True)
    by_name = {each["run_id"]: each for each in trials}
    assert (len(by_name), by_name["ppo_06"]["state"]) == (9, "pruned")
    assert 6 <= by_name["ppo_00"]["score"] <= 9
