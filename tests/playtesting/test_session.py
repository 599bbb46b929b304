import json
import shlex
import sys
from functools import partialmethod
from pathlib import Path

import pytest
from PIL import Image

import tiltyard
from tests.playtesting import rooms
from tiltyard.cli.main import main
from tiltyard.playtesting.session import Session


def test_a_finding_has_its_page_and_clip_and_a_command_that_replays_it(
    tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Session, "search", partialmethod(Session.search, is_enough=bool))
    game = ["--env", "gym:Room-v0", "--env-args", "quirks=raises+<b>"]
    options = ["--json", "--seed", "1", "--map", "observation:1", "0", "-o", "my tests"]
    assert main(["playtest", "random", *options, *game]) == 0

    result = json.loads(capfd.readouterr().out)
    (finding,) = result["findings"]
    assert (finding["kind"], finding["behavior"]) == ("game_error", "Room-v0")
    assert finding["message"].startswith("KeyError")
    assert finding["reproduced"] is True
    assert list(finding["place"]) == ["observation:1", "observation:0"]
    assert finding["actions"][-1]["Room-v0"] in ([[rooms.RIGHT]], [[rooms.LEFT]], [[rooms.UP]])
    with Image.open(finding["clip"]) as clip:
        assert clip.n_frames > 5
    page = (tmp_path / "my tests" / "playtest.html").read_text(encoding="utf-8")
    assert page.count("<rect x=") > 30
    assert 'href="#finding-1"' in page
    assert "data:image/gif" in page
    assert "<b>" not in page

    words = [x.strip('"') for x in shlex.split(finding["replay"], posix=sys.platform != "win32")]
    assert main(words[1:]) == 0
    said = capfd.readouterr().out
    assert "in enter_corner" in said
    assert "A replay reproduced it." in said

    (filmed := Path(finding["clip"])).write_text("the bug")
    assert main([*words[1:-1], "quirks=<b>"]) == 0
    said = capfd.readouterr().out
    assert "A replay did not reproduce it." in said
    assert "in enter_corner" not in said
    assert filmed.read_text() == "the bug"
    assert main([*words[1:5], "--env", "game:ball"]) == 1
    assert "has actions for Room-v0, but this game has 3DBall" in capfd.readouterr().err


def test_a_replay_that_would_overrun_the_time_limit_is_left_out(tmp_path, monkeypatch):
    def report(self, search, seconds, *rest):
        self._began -= seconds - 1.5 - self._elapsed  # too little to wait for the hang again
        return usual(self, search, seconds, *rest)

    usual = Session.report
    monkeypatch.setattr(Session, "report", report)
    monkeypatch.setattr(Session, "search", partialmethod(Session.search, is_enough=bool))
    game = {"env": "gym:Room-v0", "env_args": ["quirks=hangs"], "timeout_wait": 2, "seed": 1}
    result = tiltyard.playtest("random", output=tmp_path, quiet=True, **game)
    assert [(x.kind, x.reproduced) for x in result.findings] == [("game_error", None)]
    assert result.seconds < 60


def test_a_short_play_test_ends_in_time_and_says_what_it_could_not_check(tmp_path):
    result = tiltyard.playtest(
        "random", env=lambda: rooms.Room(), time_limit=0.01, output=tmp_path / "a.html", quiet=True
    )
    assert result.findings == ()
    assert result.page.is_file()
    assert "Raise --time-limit" in result.unchecked[0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time_limit": "soon"}, "--time-limit must be a duration"),
        ({"time_limit": 0}, "--time-limit must be above 0"),
        ({"map": [1]}, "--map takes two"),
        ({"map": [0, 3]}, "Give numbers from 0 to 2"),
        ({"output": "notes.txt"}, "ends in .html"),
        ({"replay": __file__}, "is not a replay"),
        ({"env": None}, "Name a build with --env"),
    ],
)
def test_bad_input_is_refused(options, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tiltyard.TiltyardError, match=words):
        tiltyard.playtest("random", **{"env": "gym:Room-v0", "quiet": True} | options)
    assert list(tmp_path.iterdir()) == []
