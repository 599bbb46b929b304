import json
import subprocess
import sys
from types import SimpleNamespace

import pytest

import tiltyard
from tests.training.synthetic import SPEC, Synthetic
from tiltyard.cli.main import main
from tiltyard.config.loading import load_settings
from tiltyard.runs.folder import RunFolder
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec
from tiltyard.training.monitors.analytics import Analytics

ODD_NAME = "eye\x1b[2J\n[red]"
VISUAL = BehaviorSpec((SensorSpec(ODD_NAME, (3, 8, 8)),), ActionSpec(0, (2,)))


def session(folder, spec=SPEC, device="cpu", **behavior):
    settings = load_settings({"default_settings": behavior})
    analytics = Analytics(settings, RunFolder(folder), Synthetic({"A": spec, "B": spec}))
    actor = SimpleNamespace(device=SimpleNamespace(type=device))
    for name in "AB":
        analytics.add_behavior(
            SimpleNamespace(name=name, settings=settings.behavior(name), actor=actor)
        )


@pytest.fixture
def results(tmp_path):
    session(tmp_path / "resumed")
    session(tmp_path / "resumed", device="cuda", threaded=True)
    session(tmp_path / "search" / "trial-0", trainer_type="sac", reward_signals={"rnd": {}})
    session(tmp_path / "search" / "trial-1", VISUAL, trainer_type="sac", self_play={})
    (tmp_path / "upstream" / "run_logs").mkdir(parents=True)
    (tmp_path / "upstream" / "configuration.yaml").touch()
    (tmp_path / "never started" / "run_logs").mkdir(parents=True)
    return tmp_path


def test_each_value_counts_the_runs_that_used_it(results, capsys):
    assert main(["analytics", str(results), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    expected = {
        "runs": 3,
        "sessions": 4,
        "runs_without_analytics": 1,
        "trainers": {"sac": 2, "ppo": 1},
        "reward_signals": {"extrinsic": 2, "rnd": 1},
        "features": {"threaded": 1, "self_play": 1},
        "sensors": {"vector [3]": 2, f"{ODD_NAME} [3, 8, 8]": 1},
        "actions": {"hybrid": 2, "discrete": 1},
        "tiltyard_versions": {tiltyard.__version__: 3},
        "devices": {"cpu": 3, "cuda": 1},
    }
    assert {key: summary[key] for key in expected} == expected
    assert tiltyard.analytics(results / "resumed")["trainers"] == {"ppo": 1}


def test_the_text_keeps_names_from_steering_the_terminal(results, capsys):
    assert main(["analytics", str(results)]) == 0
    text = capsys.readouterr().out
    assert "\nTrainers\n     2  sac\n     1  ppo\n" in text
    assert r"     1  eye\x1b[2J\n[red] [3, 8, 8]" in text


def test_damaged_lines_are_skipped_and_a_later_session_is_whole(tmp_path, caplog):
    session(tmp_path)
    path = RunFolder(tmp_path).analytics
    good = path.read_bytes()
    wrong_type = good.splitlines()[2].replace(b'"ppo"', b"[]", 1)
    junk = [b"\xff\xfe\0", b"[]", b"1", b'{"event": {}}', b"[" * 10**5, wrong_type, good[:50]]
    path.write_bytes(good + b"\r\n".join(junk))
    session(tmp_path, trainer_type="poca")
    summary = tiltyard.analytics(tmp_path)
    assert (summary["sessions"], summary["trainers"]) == (2, {"poca": 1, "ppo": 1})
    assert "Skipping 7 unreadable" in caplog.text


def test_a_missing_folder_is_an_error(tmp_path):
    with pytest.raises(tiltyard.RunError, match="There is no folder"):
        tiltyard.analytics(tmp_path / "reslts")


def test_it_loads_no_torch(results):
    code = (
        "import sys, tiltyard; tiltyard.analytics(sys.argv[1]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, results], check=True)
