import sys

import tiltyard
from tests.training.synthetic import small
from tiltyard.envs.importing import import_named, restoring_import_path


def test_the_working_folder_is_on_the_path_only_while_a_game_may_need_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lazy_game.py").write_text("def size():\n    import lazy_part\n    return 3")
    (tmp_path / "lazy_part.py").touch()
    before = list(sys.path)
    with restoring_import_path():
        game = import_named("lazy_game", "")
        with restoring_import_path():  # as when a callback evaluates
            import_named("lazy_game", "")
        assert game.size() == 3
    assert sys.path == before


def test_training_and_evaluating_leave_the_path_as_it_was(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own_games.py").touch()
    before, config = list(sys.path), {"default_settings": small(max_steps=1)}
    tiltyard.train(config, env="gym:own_games:CartPole-v1", run_id="a", quiet=True)
    assert sys.path == before
    tiltyard.evaluate("a", episodes=1)
    assert sys.path == before
