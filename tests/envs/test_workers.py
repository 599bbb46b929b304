import os
import subprocess
import sys
from contextlib import closing
from itertools import islice

import numpy as np
import psutil
import pytest

from tests.live.conftest import eventually
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.parameters import Constant, Uniform
from tiltyard.envs.opening import open_environment
from tiltyard.envs.random_play import RandomPlay
from tiltyard.errors import ConfigError, GameError

FAULTY = "gym:tests.envs.faulty_games:Faulty-v0"
HANDS = "pettingzoo:tests.playback.rival_games:Hands"


def opened(env, *options, workers=2, **flags):
    flags = {"num_envs": 5, "seed": 3, "env_workers": workers} | flags
    return closing(open_environment(load_settings(env=env, env_args=options, **flags), None))


def alive(folder):
    """The ids of the processes that have made the game, and have not ended."""
    ids = [int(file.stem) for file in folder.glob("*.pid")]
    return [
        p.pid
        for p in psutil.process_iter(["status"])
        if p.pid in ids and p.info["status"] != "zombie"
    ]


@pytest.mark.parametrize("game", [[FAULTY], [HANDS, "names=red_0+red_1+blue_0+blue_1", "rounds=3"]])
def test_workers_give_the_steps_of_one_process(game):
    def played(workers):
        with opened(*game, workers=workers) as environment:
            environment.set_parameters({"level": Uniform(seed=1)})
            environment.reset()
            return list(islice(RandomPlay(environment), 30)), environment.specs

    (expected, specs), (found, own_specs) = played(0), played(2)
    assert own_specs == specs
    for one, other in zip(expected, found, strict=True):
        assert (list(one.steps), list(one.stats)) == (list(other.steps), other.stats)
        for first, second in zip(one.steps.values(), other.steps.values(), strict=True):
            assert first.ended == second.ended
            for column in ("observations", "reward", "terminated", "team"):
                np.testing.assert_array_equal(getattr(first, column), getattr(second, column))
            for ids in ("agent_id", "group_id"):  # they differ, but tell the same agents apart
                if getattr(first, ids) is not None:
                    ranks = (
                        np.unique(getattr(x, ids), return_inverse=True)[1] for x in (first, second)
                    )
                    np.testing.assert_array_equal(*ranks)


@pytest.mark.parametrize("fault", ["exit", "hang"])
def test_a_lost_worker_is_restarted_with_the_parameters(tmp_path, fault, log, monkeypatch):
    with opened(FAULTY, f"folder={tmp_path}") as game:
        game.set_parameters({"level": Constant(value=7)})
        game.reset()
        next(ticks := iter(RandomPlay(game)))
        for worker in game._workers:  # only now, since a start may be slow
            monkeypatch.setattr(worker, "timeout", 2)
        (tmp_path / f"{fault}.fault").touch()
        assert len(next(ticks).lost_players) == 1
        assert np.count_nonzero(next(ticks).steps["Faulty-v0"].reward >= 7) == 5
        assert len(alive(tmp_path)) == 2
    assert {"exit": "code 200", "hang": "timed out"}[fault] in log.text
    assert not alive(tmp_path)


def test_without_restarts_a_fault_ends_the_run_with_its_traceback(tmp_path, capfd):
    (tmp_path / "raise.fault").touch()
    with opened(FAULTY, f"folder={tmp_path}", max_lifetime_restarts=0) as game:
        game.reset()
        with pytest.raises(GameError, match="--env-workers 0"):
            list(islice(RandomPlay(game), 3))
    assert "IndexError" in capfd.readouterr().err


def test_a_mistake_is_explained_as_in_one_process():
    with opened("gym:CartPol-v1") as game:
        game.reset()
        with pytest.raises(ConfigError, match="Did you mean 'CartPole-v1'"):
            game.receive()


def test_not_even_a_hung_worker_outlives_a_killed_trainer(tmp_path, pytestconfig):
    (fault := tmp_path / "hang.fault").touch()
    words = "train", f"--env={FAULTY}", f"--results-dir={tmp_path}", "--env-workers=2"
    command = [sys.executable, "-m", "tiltyard", *words, "--env-args", f"folder={tmp_path}"]
    (temporary := tmp_path / "temporary").mkdir()
    options = {"cwd": pytestconfig.rootpath, "env": os.environ | {"TMPDIR": str(temporary)}}
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as trainer:
        try:
            eventually(lambda: not fault.exists() and len(alive(tmp_path)) == 2)
        finally:
            trainer.kill()
    eventually(lambda: not alive(tmp_path), seconds=30)
    assert not [file for file in temporary.rglob("*") if file.stat().st_size > 2**20]
