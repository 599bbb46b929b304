import sys
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pytest

import tiltyard
from benchmarks.harness.source import SOURCE, digest
from benchmarks.harness.suite import runner, table
from benchmarks.harness.suite.catalog import GAMES, GROUPS
from benchmarks.harness.suite.judges import policy_of
from benchmarks.harness.suite.published.connect_four import win_or_block
from benchmarks.harness.suite.trial import Result, Trial, spread_out
from tiltyard.envs.local import open_local

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks need Linux")
needs_open_spiel = pytest.mark.skipif(not find_spec("pyspiel"), reason="needs open_spiel")


def test_a_third_of_the_games_are_in_no_group_but_their_own():
    aside = {name for name, game in GAMES.items() if game.is_aside}
    assert 3 * len(aside) >= len(GAMES)
    assert [group for group, names in GROUPS.items() if aside & set(names)] == ["aside"]


def test_a_digest_follows_every_module_wherever_the_tree_is(tmp_path):
    for tree, rate in {"a": 1, "b": 1, "c": 2}.items():
        (tmp_path / tree / "learners").mkdir(parents=True)
        (tmp_path / tree / "learners/adam.py").write_text(f"RATE = {rate}")
    assert digest(tmp_path / "a") == digest(tmp_path / "b") != digest(tmp_path / "c")


def test_a_trial_is_judged_along_its_curve_and_runs_only_once(tmp_path, monkeypatch):
    suite = runner.Runner(SOURCE.parent, tmp_path / "scratch", tmp_path / "cache")
    config = {"default_settings": {"checkpoint_interval": 400}}
    trial = Trial("hallway", seed=1, steps=1000, points=1, config=config)
    result = suite.result(trial)
    ((step, scores),) = result.curve
    assert 400 <= step < 1000 <= result.steps
    assert scores.keys() == result.scores.keys() == {"won", "reward"}
    monkeypatch.delattr(runner, "subprocess")
    assert suite.result(trial) == result
    assert suite.folder(replace(trial, config={})) != suite.folder(trial)


def test_a_trial_runs_the_source_that_it_is_given(tmp_path):
    (package := tmp_path / "src/tiltyard").mkdir(parents=True)
    (package / "__init__.py").write_text("raise SystemExit('the other tree')")
    suite = runner.Runner(package.parent, tmp_path / "scratch", tmp_path / "cache")
    with pytest.raises(runner.TrialFailed, match="the other tree"):
        suite.result(Trial("hallway", seed=1))


def test_a_curve_spans_the_run():
    assert spread_out([1, 2, 3, 4, 5], most=3) == [1, 3, 5]
    assert spread_out([], most=3) == []


@pytest.mark.parametrize(
    ("game", "measure", "worst"), [("ant", "reward", "1"), ("leduc", "exploitability", "9")]
)
def test_the_worst_seed_depends_on_the_measure(game, measure, worst):
    results = {x: Result({measure: x}, 1, 1, 1, [], False, []) for x in (9, 1, 2)}
    summary, *_ = table.rows(game, results)
    assert (summary["Median"], summary["Worst"]) == ("2", worst)


def test_the_connect_four_bot_wins_before_it_blocks_and_avoids_full_columns():
    boards = np.zeros((3, 2, 6, 7))
    boards[:2, 1, 5, :3] = 1
    boards[0, 0, 3:, 6] = 1
    rows, columns = np.indices((6, 6))
    boards[2, (rows // 2 + columns) % 2, rows, columns] = 1
    assert win_or_block(boards, np.random.default_rng(0)).tolist() == [6, 3, 6]


@needs_open_spiel
def test_uniform_play_has_its_published_exploitability():
    assert GAMES["kuhn"].judge(None) == {"exploitability": pytest.approx(11 / 24)}
    assert GAMES["leduc"].judge(None) == {"exploitability": pytest.approx(2.3736, abs=1e-4)}


@needs_open_spiel
@pytest.mark.parametrize("network", [{}, {"memory": {"sequence_length": 4, "memory_size": 8}}])
def test_exploitability_uses_the_chances_that_a_model_plays_with(tmp_path, network):
    from benchmarks.harness.suite.published import poker

    config = {"default_settings": {"trainer_type": "auto", "network_settings": network}}
    env = GAMES["leduc"].env
    run = tiltyard.train(config, env=env, max_steps=3000, results_dir=tmp_path, seed=1, quiet=True)
    model, game = run.behaviors["player"].model, poker.leduc()
    game.reset(seed=0)
    seen = game.observe("player_0")
    weights, _ = poker.strategy_of(model)(seen, None)
    policy = policy_of(model, open_local(env).specs["player"])
    observation, mask = (np.tile(seen[key], (20_000, 1)) for key in ("observation", "action_mask"))
    memory = np.zeros((len(mask), policy.memory_size), np.float32)
    drawn = policy.act([observation], mask, memory).actions.discrete[:, 0]
    shares = np.bincount(drawn, minlength=3) / len(drawn)
    assert shares == pytest.approx(weights / weights.sum(), abs=0.015)
    assert poker.judge("leduc_poker", model)["exploitability"] > 0
