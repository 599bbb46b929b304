import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tiltyard.cli.grim import agents, search, wrapper
from tiltyard.config.files.reader import read_file
from tiltyard.config.legacy.grimagents import read_options
from tiltyard.config.loading import load_settings
from tiltyard.console import quoted

GAME = {"--env": "game:ball", "--seed": 1}


@pytest.fixture
def dry_run(project, capsys):
    """The words after `grimwrapper config/ball.yaml --run-id ball`."""

    def dry_run(keys, *arguments):
        assert agents.main(["-n", project(keys), *arguments]) == 0
        words = shlex.split(capsys.readouterr().out)
        assert words[:4] == ["grimwrapper", "config/ball.yaml", "--run-id", "ball"]
        return " ".join(words[4:])

    return dry_run


@pytest.mark.parametrize(
    ("keys", "typed", "expected"),
    [
        ({"--env": "", "--force": "", "--timestamp": "", "--cpu": False, "--x": None}, "", ""),
        ({"--num-envs": 0, "--env-args": [], "--force": "true"}, "", ""),
        ({"--seed": 0, "--quality-level": 0}, "", "--seed 0 --quality-level 0"),
        ({"--lesson": "4", "--save-freq": "5e4"}, "", "--lesson 4 --save-freq 50000"),
        ({"--deterministic": True, "--num-area": 2}, "", "--deterministic --num-areas 2"),
        ({"--env-args": ["-x", 2], "--seed": -1}, "--force", "--seed=-1 --force --env-args -x 2"),
        ({"--env": "a", "--seed": 1}, "--env b --seed 2", "--env b --seed 2"),
        ({"--num-envs": 2}, "--num-envs 3 --num-env 4", "--num-envs 4"),
        ({"--no-graphics": True, "--multi-gpu": True}, "--graphics", "--multi-gpu --graphics"),
        ({"--timestamp": True}, "--no-timestamp", "--no-timestamp"),
        ({"--timestamp": True, "--inference": True}, "-r", "--resume"),
        ({"--export-path": "x"}, "--resume --inference", "--resume --inference"),
        ({"--export-path": "x", "--inference": ""}, "", "--export-path x"),
        ({"--torch-device": "cuda"}, "--train --cpu", "--train --cpu"),
        ({}, "--env-args -nographics -l --graphics", "--graphics --env-args -nographics -l"),
    ],
)
def test_keys_and_flags_become_a_command(dry_run, keys, typed, expected):
    assert dry_run(keys, *typed.split()) == expected
    assert sorted(file.name for file in Path().iterdir()) == ["config", "game.json"]


def test_a_dry_run_can_be_pasted(project, capsys, monkeypatch):
    keys = {"--env": "My Game's/$HOME (2).exe", "--env-args": ["--run-id", "a b;c", ""]}
    assert agents.main([project(keys), "--dry-run", "--graphics", "--trainer-config=a&b.yaml"]) == 0
    trained = []
    monkeypatch.setattr(wrapper, "train", trained.append)
    wrapper.main(shlex.split(capsys.readouterr().out)[1:])

    assert trained[0].trainer_config == "a&b.yaml"
    assert trained[0].flags == {
        "run_id": "ball",
        "env": "My Game's/$HOME (2).exe",
        "env_args": ["--run-id", "a b;c", ""],
        "no_graphics": False,
    }


def test_windows_quoting():
    words = ["x", r"C:\a\b.exe", "a&b", "C:\\My Game\\", 'say "hi"', ""]
    assert quoted(words, "win32") == r'x C:\a\b.exe "a&b" "C:\My Game\\" "say \"hi\"" ""'


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trainer-config-path": ""}, "game.json:2: trainer-config-path is empty"),
        ({"--run-id": " "}, "game.json:3: --run-id is empty"),
        ({"--num-evns": 2}, "game.json:4: --num-evns is not a flag.*'--num-envs'"),
        ({"--seed": "one"}, "game.json:4: --seed must be a number"),
        ({"--seed": 1.5}, "game.json:4: --seed must be a whole number"),
        ({"--seed": "inf"}, "game.json:4: --seed must be a whole number"),
        ({"--env": True}, "game.json:4: --env must be text"),
        ({"--env-args": "-x"}, "game.json:4: --env-args must be a list"),
        ({"--seed": 1, "--base-port": 99999}, "game.json:5: base_port must be less"),
    ],
)
def test_mistakes_name_their_line(project, capsys, keys, message):
    assert agents.main([project(keys), "--run-id", "other"]) == 1
    assert re.search(message, capsys.readouterr().err)


@pytest.mark.parametrize("content", ["", "[1]", "behaviors: {}"])
def test_another_kind_of_file_is_refused(capsys, content):
    Path("other.json").write_text(content)
    assert agents.main(["other.json"]) == 1
    assert 'other.json: the file has no "trainer-config-path"' in capsys.readouterr().err


def test_the_file_overrides_the_trainer_config_and_is_overridden(project):
    engine = {"width": 1, "height": 1, "quality_level": 1, "no_graphics": True}
    Path("config/ball.yaml").write_text(json.dumps({"engine_settings": engine}))
    file = project({"--width": 2, "--height": 2})
    options = read_options(Path(file), {"width": 3, "height": None, "no_graphics": False})

    engine = options.draft().resolve().engine_settings
    assert (engine.width, engine.height, engine.quality_level, engine.no_graphics) == (
        3,
        2,
        1,
        False,
    )


def test_it_trains_stamps_exports_and_keeps_records(project, capsys):
    Path("logs").mkdir()
    Path("logs/history").write_text(json.dumps({"history": [[str(n)] for n in range(10)]}))
    keys = GAME | {"--timestamp": True, "--export-path": "Assets/Models", "--cpu": True}
    assert agents.main([project(keys), "--new-window"]) == 0

    (run,) = Path("results").iterdir()
    assert re.fullmatch(r"ball-\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d", run.name)
    assert Path("Assets/Models/3DBall.onnx").read_bytes() == (run / "3DBall.onnx").read_bytes()
    status = json.loads((run / "run_logs/training_status.json").read_text())
    closing = f"Final Mean Reward: {status['3DBall']['final_checkpoint']['reward']:.3f}\n"
    output = capsys.readouterr().out
    assert output.count("Estimated time remaining: ") == output.count(" Step: ") == 3
    assert re.search(f"Run {run.name} ended after .*\n.*completed successfully", output)
    assert output.endswith(closing)
    log = Path("logs/grimagents.log").read_text()
    assert re.search(rf"^\[[-\d :]+\]\[INFO\] {closing}\Z", log, re.MULTILINE)
    newest, *older = json.loads(Path("logs/history").read_text())["history"]
    assert newest[:2] == ["grimwrapper", "config/ball.yaml"]
    assert older == [[str(n)] for n in range(9)]

    # Playing that model, which exports nothing.
    Path("Assets/Models/3DBall.onnx").unlink()
    assert (
        agents.main([*f"game.json -r --inference --run-id {run.name} --time-limit 0.2s".split()])
        == 0
    )
    output = capsys.readouterr().out
    assert "Not Training" in output
    assert "remaining" not in output
    assert not any(Path("Assets/Models").iterdir())


def test_a_failure_shows_in_the_exit_status_and_the_log(project, capsys):
    assert agents.main([project({"--env": "missing.exe", "--log-filename": "mine"})]) == 1
    output = capsys.readouterr().out
    assert "failed, with exit code 1" in output
    assert "Final Mean Reward" not in output
    assert "[ERROR] There is no Unity build at missing.exe" in Path("logs/mine.log").read_text()


def test_training_needs_no_records(project, capsys):
    Path("logs").write_text("a file, where the folder would go")
    assert agents.main([project(GAME)]) == 0
    assert "No log is kept" in capsys.readouterr().out
    assert Path("results/ball/3DBall.onnx").is_file()


def test_help_and_list(capsys):
    assert agents.main([]) == search.main([]) == 0
    assert "--edit-trainer-config" in capsys.readouterr().out
    assert agents.main(["-l"]) == 0
    assert "--max-lifetime-restarts" in capsys.readouterr().out


@pytest.mark.parametrize("arguments", ["-r", "x.json --graphics --no-graphics", "x.json --what"])
def test_bad_arguments(arguments):
    with pytest.raises(SystemExit, match="2"):
        agents.main(arguments.split())


@pytest.mark.parametrize(
    ("module", "name"),
    [("", "grimagents"), (".search", "grimsearch"), (".training_wrapper", "grimwrapper")],
)
def test_module_forms_start_without_heavy_imports(module, name):
    command = [sys.executable, "-X", "importtime", "-m", f"grimagents{module}", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.startswith(f"usage: {name} ")
    assert not re.search(r"\| +(torch|pydantic|rich|numpy)$", done.stderr, re.MULTILINE)


def test_tensorboard_is_for_this_machine_only(monkeypatch):
    started = []

    def run(command):
        started.append(command)
        return subprocess.CompletedProcess(command, 3)

    monkeypatch.setattr(subprocess, "run", run)
    assert agents.main(["-s"]) == 1
    assert started[0][-3:] == ["tensorboard.main", "--logdir=results", "--host=127.0.0.1"]


class TestEditing:
    @pytest.fixture(autouse=True)
    def editor(self, monkeypatch):
        """A mock editor, which notes in `opened` what it was given."""
        Path("my editor.py").write_text("import sys; open('opened', 'w').write(sys.argv[1])")
        monkeypatch.delenv("VISUAL", raising=False)
        monkeypatch.setenv("EDITOR", f'"{sys.executable}" -S "my editor.py"')

    def test_the_templates_work_together(self, capsys):
        assert agents.main(["--edit-trainer-config", "new/game.txt"]) == 0
        assert Path("opened").read_text() == str(Path("new/game.yaml").absolute())
        assert agents.main(["--edit-curriculum", "new/BEHAVIOR_NAME"]) == 0
        settings = load_settings("new/game.yaml", curriculum="new/BEHAVIOR_NAME.json")
        assert len(settings.environment_parameters["PARAMETER_NAME"].curriculum) == 3

        assert agents.main(["--edit-config", "new/game"]) == 0
        file = Path("new/game.json")
        assert "search" not in json.loads(file.read_text())
        file.write_text(file.read_text().replace('""', '"new/game.yaml"', 1))
        assert search.main(["--edit-config", "new/game"]) == 0
        assert search.main(["new/game.json", "--search-count"]) == 0
        assert capsys.readouterr().out == f"{2**12}\n"  # of 14 settings, two are memory's

    def test_they_have_what_the_original_template_has(self, shared):
        text = (shared / "real-files/configs/grimagents/Template_grimagents.json").read_text()
        theirs = json.loads(re.sub(r",(\s*})", r"\1", text))
        search.main(["--edit-config", "new"])
        ours = json.loads(Path("new.json").read_text())
        assert ours == theirs
        assert list(ours["search"]["search_parameters"]) == list(
            theirs["search"]["search_parameters"]
        )

    @pytest.mark.parametrize(
        "start",
        [b"{", b'\xef\xbb\xbf{"a": 5e5', b'{"a": 1,\n  // caf\xe9', b'{"a": {}\r\n  // why {}'],
    )
    def test_adding_a_search_keeps_the_rest(self, start):
        Path("a.json").write_bytes(start + b"\n}\n")
        before = read_file(Path("a.json"))[0]
        assert search.main(["--edit-config", "a.json"]) == 0
        once = Path("a.json").read_bytes()
        assert search.main(["--edit-config", "a.json"]) == 0

        after = read_file(Path("a.json"))[0]
        assert after.pop("search")["behavior_name"] == "BEHAVIOR_NAME"
        assert after == before
        assert once.replace(b",", b"").startswith(start.replace(b",", b""))
        assert Path("a.json").read_bytes() == once

    def test_a_broken_file_is_opened_as_it_is(self, capsys):
        Path("a.json").write_text('{"a": ')
        assert search.main(["--edit-config", "a.json"]) == 0
        assert Path("a.json").read_text() == '{"a": '
        assert Path("opened").exists()
        assert "No search section was added" in capsys.readouterr().err

    def test_a_missing_editor(self, monkeypatch, capsys):
        monkeypatch.setenv("VISUAL", "./no-such-editor")
        assert agents.main(["--edit-config", "a"]) == 1
        assert "a.json is ready, but could not be opened" in capsys.readouterr().err
