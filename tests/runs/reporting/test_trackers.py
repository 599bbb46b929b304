import json
import sys
import threading
from contextlib import suppress
from unittest.mock import Mock

import pytest

import tiltyard
from tests.training.synthetic import small
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.reporting import trackers
from tiltyard.runs.reporting.trackers import MlflowWriter, WandbWriter, _mlflow_name

REWARD = "Environment/Cumulative Reward"
SETTINGS = {
    "checkpoint_settings": {"run_id": "a", "resume": False},
    "env_settings": {"env_args": ["api_key=made-up-123"]},
}


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    variables = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_SILENT": "true"}
    variables |= {f"WANDB_{kind}_DIR": str(tmp_path) for kind in ("CACHE", "CONFIG", "DATA")}
    # The machine's details are slow to gather, and for that W&B may ask cloud services.
    variables |= {f"WANDB_X_DISABLE_{each}": "true" for each in ("META", "STATS", "MACHINE_INFO")}
    variables |= {"MLFLOW_DISABLE_TELEMETRY": "true"}
    variables |= {"MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path / 'mlflow.db'}"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def train_and_resume(**flags):
    """Returns (step, mean reward) at each summary."""
    summaries = []
    flags |= {"env": "gym:CartPole-v1", "callback": summaries.append, "quiet": True, "seed": 1}
    for steps in 100, 200:
        config = {"default_settings": small(max_steps=steps)}
        tiltyard.train(config, run_id="pole", resume_if_exists=True, **flags)
    assert [each.step for each in summaries] == [100, 200]
    return [(each.step, each.values[REWARD]) for each in summaries]


def test_mlflow_gets_one_run_with_settings_and_statistics(caplog):
    mlflow = pytest.importorskip("mlflow")
    expected = train_and_resume(mlflow="poles")
    client = mlflow.MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("poles").experiment_id])
    history = client.get_metric_history(run.info.run_id, f"CartPole-v1/{REWARD}")
    assert [(each.step, each.value) for each in history] == expected
    assert (run.info.run_name, run.info.status) == ("pole", "FINISHED")
    assert run.data.params["behaviors.CartPole-v1.hyperparameters.batch_size"] == "16"
    assert "failed" not in caplog.text


@pytest.fixture
def mlflow_client(monkeypatch):
    client = Mock()
    monkeypatch.setattr(pytest.importorskip("mlflow"), "MlflowClient", lambda: client)
    return client


def steps_sent(client):
    return [call.args[1][0].step for call in client.log_batch.call_args_list if call.args[1:]]


def test_a_silent_mlflow_holds_nothing_up_and_catches_up(
    mlflow_client, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(trackers, "_SILENCE_SECONDS", 0.01)
    is_back = threading.Event()
    mlflow_client.create_experiment.side_effect = lambda name: is_back.wait(10)
    writer = MlflowWriter("poles", RunFolder(tmp_path), SETTINGS)
    for step in 1, 2:
        writer.write("A", step, {"x": 1.0})
    writer.close()
    assert (steps_sent(mlflow_client), "MLflow does not answer" in caplog.text) == ([], True)
    is_back.set()
    writer._thread.join()
    assert steps_sent(mlflow_client) == [1, 2]


def test_mlflow_is_tried_again_after_a_failure(mlflow_client, tmp_path, caplog):
    mlflow_client.create_experiment.side_effect = [OSError("down"), OSError("down"), "1"]
    writer = MlflowWriter("poles", RunFolder(tmp_path), SETTINGS)
    for step in 1, 2:
        writer.write("A", step, {"x": 1.0})
    writer.close()
    warnings = [each for each in caplog.records if each.levelname == "WARNING"]
    assert (steps_sent(mlflow_client), len(warnings)) == ([2], 1)


@pytest.mark.parametrize(("answer", "status"), [(False, "FINISHED"), (ValueError, "FAILED")])
def test_only_a_run_that_crashed_is_tracked_as_failed(mlflow_client, monkeypatch, answer, status):
    monkeypatch.setattr(pytest.importorskip("wandb"), "init", init := Mock())
    init.return_value.id = "1"
    flags = {"env": "game:ball", "mlflow": "a", "wandb": "a", "quiet": True}
    with suppress(ValueError):
        tiltyard.train({"default_settings": small()}, callback=Mock(side_effect=[answer]), **flags)
    assert mlflow_client.set_terminated.call_args.args[1] == status
    init.return_value.finish.assert_called_once_with(exit_code=int(status == "FAILED"))


def test_no_tracker_gets_a_secret(mlflow_client, tmp_path, monkeypatch):
    MlflowWriter("poles", RunFolder(tmp_path), SETTINGS).close()
    sent = {each.key: each.value for each in mlflow_client.log_batch.call_args.kwargs["params"]}
    assert sent["env_settings.env_args"] == "['api_key=REDACTED']"
    monkeypatch.setattr(pytest.importorskip("wandb"), "init", init := Mock())
    init.return_value.id = "1"
    WandbWriter("poles", RunFolder(tmp_path), SETTINGS)
    assert init.call_args.kwargs["config"]["env_settings"] == {"env_args": ["api_key=REDACTED"]}
    assert init.call_args.kwargs["settings"].x_disable_meta  # or it would send the command line


@pytest.mark.parametrize("name", ["hits (%)", "/a//b/", "../up", "a/./b", "é" * 999])
def test_mlflow_accepts_any_name_that_a_game_gives(name):
    validation = pytest.importorskip("mlflow.utils.validation")
    safe = _mlflow_name(name)
    assert validation.validate_param_and_metric_name(safe)
    assert not validation.path_not_unique(safe)
    assert len(safe) <= validation.MAX_ENTITY_KEY_LENGTH


def records(path):
    """Those of a .wandb file: blocks of 32 KiB, in which each piece has a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, pieces = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pieces, at = pieces + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # a whole record, or its last piece
            yield Record.FromString(pieces)
            pieces = b""
        at += room if (room := -at % 2**15) < 7 else 0


def test_wandb_gets_one_run_with_settings_and_statistics(tmp_path):
    wandb = pytest.importorskip("wandb")
    try:
        expected = train_and_resume(wandb="poles")
    finally:
        wandb.teardown()
    written = [each for path in sorted(tmp_path.rglob("run-*.wandb")) for each in records(path)]
    runs = [each.run for each in written if each.HasField("run")]
    ((_, project, name),) = {(run.run_id, run.project, run.display_name) for run in runs}
    assert (project, name) == ("poles", "pole")
    assert "behaviors" in {item.key for item in runs[0].config.update}
    rows = [
        {item.key or item.nested_key[0]: json.loads(item.value_json) for item in each.history.item}
        for each in written
        if each.HasField("history")
    ]
    assert [(row["CartPole-v1/Step"], row[f"CartPole-v1/{REWARD}"]) for row in rows] == expected


@pytest.mark.parametrize("name", ["wandb", "mlflow"])
def test_a_tracker_is_needed_only_when_it_is_asked_for(name, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(tiltyard.ConfigError, match=rf"--{name}: .*tiltyard\[{name}\]"):
        tiltyard.train(env="game:ball", **{name: "balls"})
    tiltyard.train({"default_settings": small(max_steps=1)}, env="game:ball", quiet=True)
    assert "statistics writer" not in caplog.text
