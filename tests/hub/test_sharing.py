import json
import shutil
import sys
from dataclasses import replace

import huggingface_hub
import pytest

import tiltyard
from tests.training.synthetic import small
from tiltyard.cli.hub import load, push
from tiltyard.config.files.reader import read_file
from tiltyard.config.files.writer import yaml_text
from tiltyard.hub import pushing
from tiltyard.hub.card import model_card
from tiltyard.hub.local_paths import without_folders

pytestmark = pytest.mark.xdist_group("hub")  # they share one trained run

REPO = "ann/ppo-Pole"
GAME = "CartPole-v1"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run whose settings, status and checkpoints all name the private folder that it is in."""
    home = tmp_path_factory.mktemp("private-name")
    flags = {"env": f"gym:{GAME}", "results_dir": home, "seed": 1, "quiet": True}
    tiltyard.train({"behaviors": {GAME: small(max_steps=10)}}, run_id="first", **flags)
    behavior = small(max_steps=100, init_path=str(home / "first" / GAME / "checkpoint.pt"))
    tiltyard.train({"behaviors": {GAME: behavior}}, run_id="pole", export_path=home, **flags)
    (home / "pole" / "run_logs" / "Player-0.log").write_text("a log", "utf-8")
    (home / "pole" / "notes.txt").write_text("not for others", "utf-8")
    return home / "pole"


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "results" / "pole")


def contents(folder):
    files = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def pushed(run, *flags):
    return push(["--run-id=pole", f"--local-dir={run}", f"--repo-id={REPO}", *flags])


def name_game(run, game):
    config = run / "configuration.yaml"
    config.write_text(config.read_text("utf-8").replace(f"gym:{GAME}", game), "utf-8")


def test_a_run_is_shared_with_its_score_and_resumes_elsewhere(
    hub, run, tmp_path, capsys, monkeypatch
):
    results = []

    def evaluate(*arguments, **options):
        results.append(tiltyard.evaluate(*arguments, **options))
        return results[0]

    monkeypatch.setattr(pushing, "evaluate", evaluate)
    before = contents(run)
    assert any(b"private-name" in before[name] for name in before if name.endswith(".pt"))
    assert pushed(run, "--commit-message", "First push", "--episodes=5") == 0
    assert (contents(run), hub.messages) == (before, ["First push"])

    files = hub.repositories[REPO]
    weights = {name for name in before if name.endswith((".onnx", ".pt"))}
    texts = {"README.md", "config.json", "configuration.yaml", "run_logs/training_status.json"}
    assert files.keys() == weights | texts > {f"{GAME}.onnx", f"{GAME}/checkpoint.pt"}
    assert [name for name, content in files.items() if b"private-name" in content] == []
    assert json.loads(files["config.json"])["behaviors"][GAME]["trainer_type"] == "ppo"
    listed, _, left_out = capsys.readouterr().err.partition("left out")
    assert all(name in listed for name in files)
    assert {"notes.txt", "run_logs/Player-0.log"} <= set(left_out.split())

    card = huggingface_hub.ModelCard(files["README.md"].decode())
    assert (card.data.library_name, results[0].episodes) == ("ml-agents", 5)
    assert f"ML-Agents-{GAME}" in card.data.tags
    assert card.data.eval_results[0].metric_value == pytest.approx(results[0].mean_reward)
    assert f"| {GAME} | {results[0].mean_reward:.3f} |" in card.text

    assert load([f"--repo-id={REPO}", f"--local-dir={tmp_path / 'theirs'}"]) == 0
    assert contents(tmp_path / "theirs") == {f"ppo-Pole/{name}": files[name] for name in files}
    monkeypatch.chdir(tmp_path)
    config = tmp_path / "theirs" / "ppo-Pole" / "configuration.yaml"
    config.write_text(
        config.read_text("utf-8").replace("max_steps: 100", "max_steps: 120"), "utf-8"
    )
    capsys.readouterr()
    tiltyard.train(run_id="ppo-Pole", results_dir="theirs", resume=True)
    step = json.loads(files["run_logs/training_status.json"])[GAME]["final_checkpoint"]["steps"]
    assert f"from step {step}" in capsys.readouterr().out


def test_a_run_of_mlagents_from_the_editor_is_shared_without_a_score(hub, shared, capsys):
    run = shared / "real-files" / "results" / "ppo"
    assert push(["--run-id=ppo", f"--local-dir={run.parent}", f"--repo-id={REPO}"]) == 0
    assert "trained in the Editor" in capsys.readouterr().err
    files = hub.repositories[REPO]
    assert files["Jayden/checkpoint.pt"] == (run / "Jayden" / "checkpoint.pt").read_bytes()
    assert b"has not been evaluated" in files["README.md"]
    assert not any("tfevents" in name or "timers" in name for name in files)
    status = json.loads(files["run_logs/training_status.json"])
    assert status["Jayden"]["final_checkpoint"]["file_path"] == "Jayden.onnx"


def test_a_missing_build_costs_only_the_score_unless_it_was_asked_for(hub, run, capsys):
    name_game(run, "builds/Gone")
    assert (pushed(run, "--env=builds/Gone"), hub.repositories) == (1, {})
    assert pushed(run) == 0
    assert "will have no score" in capsys.readouterr().err
    assert b"--resume --env YOUR_GAME" in hub.repositories[REPO]["README.md"]


def test_nothing_is_uploaded_after_ctrl_c_or_in_a_dry_run(hub, run, monkeypatch, capsys):
    def stopped(*arguments, **options):
        return replace(tiltyard.evaluate(*arguments, **options), partial=True)

    monkeypatch.setattr(pushing, "evaluate", stopped)
    assert pushed(run, "--episodes=1") == 1
    monkeypatch.delenv("HF_TOKEN")
    assert pushed(run, "--episodes=0", "--dry-run") == 0
    assert (f"{GAME}.onnx" in capsys.readouterr().err, hub.repositories) == (True, {})


@pytest.mark.parametrize(("flags", "visibility"), [([], "private"), (["--public"], "public")])
def test_a_new_repository_is_public_only_on_request(hub, run, capsys, flags, visibility):
    assert pushed(run, "--episodes=0", *flags) == pushed(run, "--episodes=0") == 0
    assert (REPO in hub.private) == (visibility == "private")
    assert capsys.readouterr().err.count(f"{REPO}, which is {visibility}") == 2


@pytest.mark.parametrize("game", ["ppo-Pole/run.sh", "gym:some.module:A-v0", "pettingzoo:module"])
def test_a_download_names_no_program_and_no_place_to_send_to(hub, tmp_path, capsys, game):
    config = {
        "env_settings": {"env_path": game, "num_envs": 4, "listen": "localhost"},
        "checkpoint_settings": {"wandb": "theirs", "export_path": "Assets"},
        "behaviors": {"Pole": {"self_play": {"opponents": ["bots:chase", "Old.onnx"]}}},
    }
    hub.repositories[REPO] = {"configuration.yaml": yaml_text(config).encode()}
    command = [f"--repo-id={REPO}", f"--local-dir={tmp_path}"]
    assert load(command) == load(command) == 0
    assert read_file(tmp_path / "ppo-Pole" / "configuration.yaml")[0] == {
        "env_settings": {"env_path": None, "num_envs": 1},
        "checkpoint_settings": {},
        "behaviors": {"Pole": {"self_play": {"opponents": ["Old.onnx"]}}},
    }
    assert f"The run's game is {game!r}" in capsys.readouterr().err


def test_private_never_uploads_to_a_public_repository(hub, run, capsys):
    assert pushed(run, "--episodes=0", "--private") == 0
    assert hub.private == {REPO}
    hub.private.clear()
    assert (pushed(run, "--episodes=0", "--private"), len(hub.messages)) == (1, 1)
    assert "already public" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "token", "message"),
    [
        (["--repo-id=pole"], None, "OWNER/NAME"),
        (["--repo-id=ann/.."], None, "OWNER/NAME"),
        (["--local-dir=nowhere"], None, "no configuration.yaml in nowhere"),
        (["--commit-message="], None, "--commit-message is empty"),
        (["--episodes=-1"], None, "0 or more"),
        ([], "", "needs a token"),
        ([], "hf_expired", "answered 401 for ann/ppo-Pole (Invalid credentials)"),
    ],
)
def test_a_failed_push_says_why(hub, run, monkeypatch, capsys, flags, token, message):
    if token is not None:
        monkeypatch.setenv("HF_TOKEN", token)
    assert (pushed(run, "--episodes=0", *flags), hub.repositories) == (1, {})
    assert message in capsys.readouterr().err


def test_loading_overwrites_nothing_unasked_and_never_feigns_success(hub, tmp_path, capsys):
    command, model = [f"--repo-id={REPO}", f"--local-dir={tmp_path}"], tmp_path / "ppo-Pole/A.onnx"
    assert load(command) == 1
    assert "Check --repo-id" in capsys.readouterr().err
    hub.repositories[REPO] = theirs = {"A.onnx": b"theirs", "configuration.yaml": b"a: [b"}
    assert load(command) == load(command) == 0
    model.write_bytes(b"trained on")
    assert (load(command), model.read_bytes()) == (1, b"trained on")
    assert (load([*command, "--force"]), model.read_bytes()) == (0, b"theirs")

    hub.shutdown()
    hub.server_close()
    assert load(command) == 1
    assert "Cannot reach the Hub" in capsys.readouterr().err
    assert contents(model.parent) == theirs
    assert not list(tmp_path.glob(".download*"))


def test_no_secret_and_no_consent_to_send_is_shared(hub, run, capsys):
    config = read_file(run / "configuration.yaml")[0]
    config["env_settings"] |= {"env_args": ["size=3", "k=made-up-123"], "send_analytics": True}
    config["checkpoint_settings"] |= {"wandb": "made-up-project"}
    (run / "configuration.yaml").write_text(yaml_text(config), "utf-8")
    assert pushed(run, "--episodes=0") == 0
    files = hub.repositories[REPO]
    assert [name for name, content in files.items() if b"made-up" in content] == []
    shared = json.loads(files["config.json"])["env_settings"]
    assert (shared["env_args"], "send_analytics" in shared) == (["size=3", "k=REDACTED"], False)
    assert b"--resume --env-args size=3 k=REDACTED" in files["README.md"]
    assert "shared as: size=3 k=REDACTED" in capsys.readouterr().err


def test_a_users_backups_inside_the_run_are_not_uploaded(hub, run):
    assert pushed(run, "--episodes=0") == 0
    own = set(hub.repositories.pop(REPO))
    for backup in "backup", f"{GAME} - Copy", f"{GAME}/old":
        shutil.copytree(run / GAME, run / backup)
    for copy in "backup.onnx", f"{GAME}-v2.onnx", f"{GAME}/{GAME}-99999.onnx":
        shutil.copy(run / f"{GAME}.onnx", run / copy)
    assert pushed(run, "--episodes=0") == 0
    assert hub.repositories[REPO].keys() == own


def test_a_push_replaces_the_earlier_run_and_keeps_the_owners_files(hub, run):
    assert pushed(run, "--episodes=0") == 0
    fresh = set(hub.repositories[REPO])
    old = [f"{GAME}-best.onnx", f"{GAME}/{GAME}-best.pt", f"{GAME}/{GAME}-9000.onnx"]
    old += ["Old.onnx", "Old/checkpoint.pt", "Old/events.out.tfevents.1.pc", "run_logs/timers.json"]
    owners = {".gitattributes", "LICENSE", "replay.mp4", "small.onnx", f"{GAME}/notes.txt"}
    hub.repositories[REPO] |= dict.fromkeys([*old, *owners], b"old")
    assert pushed(run, "--episodes=0") == 0
    assert {name for name, content in hub.repositories[REPO].items() if content == b"old"} == owners
    assert (hub.repositories[REPO].keys(), len(hub.messages)) == (fresh | owners, 2)


def test_a_forced_download_sets_the_earlier_runs_weights_aside(hub, run, tmp_path):
    assert pushed(run, "--episodes=0") == 0
    target = shutil.copytree(run, tmp_path / "ppo-Pole")
    best = {f"{GAME}-best.onnx", f"{GAME}/{GAME}-best.pt"}
    for name in best:
        (target / name).write_bytes(b"old")
        hub.repositories[REPO].pop(name, None)
    assert load([f"--repo-id={REPO}", f"--local-dir={tmp_path}", "--force"]) == 0
    now = contents(target)
    moved = {name for name, content in now.items() if content == b"old"}
    assert (len(moved), moved & best, now["notes.txt"]) == (2, set(), b"not for others")
    assert hub.repositories[REPO].items() <= now.items()


def test_a_large_file_that_fails_to_upload_is_explained(hub, run, capsys):
    hub.refuses_large_files = True
    assert (pushed(run, "--episodes=0"), hub.repositories) == (1, {REPO: {}})
    assert f"A file of {REPO} could not be transferred" in capsys.readouterr().err


def test_the_missing_extra_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for name in ("client", "loading"):
        monkeypatch.delitem(sys.modules, f"tiltyard.hub.{name}", raising=False)
        monkeypatch.delattr(tiltyard.hub, name, raising=False)
    assert load([f"--repo-id={REPO}"]) == 1
    assert 'pip install ".[hub]"' in capsys.readouterr().err


@pytest.mark.parametrize(
    ("key", "private", "public"),
    [
        ("env_path", "C:\\Users\\Ann Lee\\Game.exe", "Game.exe"),
        ("env_path", "gym:ALE/Pong-v5", "gym:ALE/Pong-v5"),
        ("demo_path", "ann/demos/", "demos"),
        ("frozen", {"/home/ann/a.onnx": {"name": "ann/a.onnx"}}, {"a.onnx": {"name": "a.onnx"}}),
        ("env_args", ("-logFile", "/home/Ann Lee/a.log"), ("-logFile", "a.log")),
        (
            "env_args",
            ["--map=~/ann/a", "--map=..\\ann\\b", "\\\\pc\\c"],
            ["--map=a", "--map=b", "c"],
        ),
        ("env_args", 'maps=["D:/ann/a","file:///ann/b"]', 'maps=["a","b"]'),
        ("env_args", ["https://a.test/b", "size=3/4"], ["https://a.test/b", "size=3/4"]),
        ("env_args", ["a=/home/O'Brien/a", "C:\\Lee, Ann\\b"], ["a=a", "b"]),
        ("env_args", ["sqlite:////ann/a.db", "-I/ann/b"], ["sqlite:///a.db", "-Ib"]),
        ("env_args", "['/ann/a', '/ann/b'], /ann/c, /ann/d", "['a', 'b'], c, d"),
        ("name", "Walls / easy", "Walls / easy"),
    ],
)
def test_paths_lose_their_folders_and_other_text_stays(key, private, public):
    assert without_folders({"section": {key: private}}) == {"section": {key: public}}


def test_a_behaviors_name_stays_text_in_the_card():
    name = "<img src=x>[a](b)|\n---\n_My_Agent"
    card = huggingface_hub.ModelCard(model_card(REPO, {}, [name], []))
    title = card.text.strip().splitlines()[0]
    assert card.data.tags[0] == name
    assert title.endswith("&#95;My_Agent, trained with ppo")
    assert not set(title) & set("<>[]|")
