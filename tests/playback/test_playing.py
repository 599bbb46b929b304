from itertools import islice
from types import SimpleNamespace

import pytest

from tests.envs.playing import discrete
from tiltyard.envs.local import open_local
from tiltyard.playback import playing


@pytest.mark.parametrize(("options", "warnings"), [([], 1), (["max_episode_steps=9"], 0)])
def test_an_episode_that_does_not_end_is_warned_of_once(options, warnings, monkeypatch, caplog):
    monkeypatch.setattr(playing, "PATIENCE", 10)
    decision = SimpleNamespace(actions=discrete([0]), memory=0)
    upward = SimpleNamespace(memory_size=0, act=lambda *_: decision)
    ticks = playing.play(open_local("gym:CliffWalking-v1", options), lambda *_: upward, warns=True)
    assert len(list(islice(ticks, 50))) == 50
    assert caplog.text.count("has not ended in 10 steps") == warnings
