"""Reading files that are not what they should be."""

import copy
import pickle
from pathlib import Path

import pytest
import torch

import tiltyard
from tests.runs.mlagents import their_files
from tests.training.synthetic import Synthetic, prepare, run, small
from tiltyard.errors import RunError
from tiltyard.runs.checkpoints import DamagedCheckpoint, read_checkpoint

SETTINGS = {"default_settings": small(max_steps=20, self_play={})}
GONE = object()


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    run(Synthetic(), folder, SETTINGS)
    return torch.load(folder / "ppo" / "Test" / "checkpoint.pt", weights_only=True)


def changed(content, keys, value):
    inner = content = copy.deepcopy(content)
    for key in keys[:-1]:
        inner = inner[key]
    if value is GONE:
        del inner[keys[-1]]
    else:
        inner[keys[-1]] = value
    return content


@pytest.mark.parametrize("value", [GONE, "text", [[]]], ids=["gone", "text", "list"])
@pytest.mark.parametrize(
    "where",
    [
        "tiltyard_format",
        "step",
        "spec",
        "spec/actions",
        "settings",
        "parts",
        "parts/actor",
        "parts/actor/mean.bias",
        "parts/actor/normalizers.0._extra_state/count",
        "progress",
        "progress/random",
        "progress/run",
        "progress/run/saves",
        "progress/run/curriculum",
        "progress/self_play/rating",
    ],
)
def test_missing_or_wrong_content_is_an_error(tmp_path, ours, where, value):
    (folder := tmp_path / "ppo" / "Test").mkdir(parents=True)
    torch.save(changed(ours, where.split("/"), value), folder / "checkpoint.pt")
    game = Synthetic()
    with pytest.raises(RunError, match="ppo"):
        prepare(game, tmp_path, SETTINGS, resume=True).setup.build_trainer("Test", game.specs)


@pytest.mark.parametrize("shape", [(), (1, 1, 1, 1), (-3,), ("three",)])
def test_an_impossible_sensor_is_damage(tmp_path, ours, shape):
    torch.save(changed(ours, ["spec", "sensors", 0, "shape"], shape), tmp_path / "bad.pt")
    with pytest.raises(DamagedCheckpoint):
        tiltyard.export(tmp_path / "bad.pt", tmp_path / "bad.onnx")


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        (["Policy"], [1]),
        (["Policy", "version_number"], 3),
        (["Policy", "version_number"], torch.empty(1, device="meta")),
        (["Policy", 4], torch.ones(1)),
        (["global_step"], GONE),
        (["global_step", "_GlobalSteps__global_step"], torch.tensor([torch.nan])),
        (["Optimizer:critic"], None),
    ],
)
def test_wrong_content_in_one_of_ml_agents_is_damage(tmp_path, keys, value):
    torch.save(changed(their_files.checkpoint(), keys, value), tmp_path / "bad.pt")
    with pytest.raises(DamagedCheckpoint):
        read_checkpoint(tmp_path / "bad.pt")


def test_tensors_saved_on_a_gpu_load_without_one(tmp_path, monkeypatch):
    content, path = their_files.checkpoint(), tmp_path / "gpu.pt"
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
    torch.save(content, path)
    assert b"cuda:7" in path.read_bytes()
    torch.testing.assert_close(read_checkpoint(path).networks["Policy"], content["Policy"])


def test_torchs_older_format_loads_or_says_which_torch_reads_it(tmp_path, monkeypatch):
    content, path = their_files.checkpoint(), tmp_path / "old.pt"
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:7")
    torch.save(content, path, _use_new_zipfile_serialization=False)
    assert b"cuda:7" in path.read_bytes()
    try:
        torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:  # as in torch 2.16
        with pytest.raises(RunError, match=r"before 1\.6.*Install torch 2\.13"):
            read_checkpoint(path)
    else:
        torch.testing.assert_close(read_checkpoint(path).networks["Policy"], content["Policy"])


def test_the_older_format_cannot_run_code_either(tmp_path):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    torch.save({"Policy": Toucher()}, tmp_path / "old.pt", _use_new_zipfile_serialization=False)
    with pytest.raises(RunError, match=r"is damaged|cannot read safely"):
        read_checkpoint(tmp_path / "old.pt")
    assert not (tmp_path / "touched").exists()
