from unittest.mock import Mock

import pytest
import torch

from tests.training.synthetic import Synthetic, run, small
from tiltyard.devices import choice as devices
from tiltyard.devices import memory_budget as room
from tiltyard.errors import ConfigError

GIB = 2**30
CPU, GPU = torch.device("cpu"), torch.device("cuda:1")


@pytest.fixture
def two_gpus(monkeypatch):
    """With 8 GiB free on each, and 20 GiB of RAM."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(room, "_free_bytes", lambda d: (8 if d.type == "cuda" else 20) * GIB)


@pytest.mark.parametrize(
    ("requested", "need", "model", "expected"),
    [
        ("auto", 3, GPU, "cuda:1"),
        ("auto", 7, GPU, "cpu"),
        ("auto", 3, CPU, "cpu"),
        ("cuda", 7, GPU, "cuda:0"),
        ("cuda:1", 1, CPU, "cuda:1"),
        ("cpu", 19, GPU, "cpu"),
        ("disk", 0.001, GPU, "disk"),
    ],
)
def test_the_buffer_goes_where_it_is_told_or_fits(
    two_gpus, tmp_path, requested, need, model, expected
):
    assert (
        str(room.MemoryBudget().place(requested, int(need * GIB), model, tmp_path, "here"))
        == expected
    )


@pytest.mark.parametrize(("need", "expected"), [(3, "xpu:0"), (4, "cpu")])
def test_an_intel_gpu_need_not_say_what_is_free(tmp_path, monkeypatch, need, expected):
    xpu = Mock(**{"mem_get_info.side_effect": RuntimeError, "memory_reserved.return_value": 2000})
    xpu.get_device_properties.return_value.total_memory = 9000
    monkeypatch.setattr(torch, "xpu", xpu)
    monkeypatch.setattr(room, "present_device", lambda name, where: torch.device(name))
    placed = room.MemoryBudget().place("auto", need * 1000, torch.device("xpu:0"), tmp_path, "here")
    assert str(placed) == expected


def test_auto_falls_back_to_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(room, "_free_bytes", lambda device: 1000)
    assert room.MemoryBudget().place("auto", 900, CPU, tmp_path, "here").folder == tmp_path


@pytest.mark.parametrize(
    ("requested", "need", "complaint"),
    [
        ("cuda:1", 9, r"here: .*needs 9.0 GiB, but cuda:1 has 8.0 GiB free"),
        ("cuda:2", 1, r"no device cuda:2.* sees 2 cuda devices. Use cuda:0 to cuda:1"),
        ("auto", 10**9, r"but disk has .* free"),
    ],
)
def test_a_device_that_is_absent_or_too_small_gives_the_numbers(
    two_gpus, tmp_path, requested, need, complaint
):
    with pytest.raises(ConfigError, match=complaint):
        room.MemoryBudget().place(requested, need * GIB, CPU, tmp_path, "here")


def test_the_run_says_which_device_it_chose_and_why(two_gpus, log):
    assert devices.choose_device("cuda:1", "here") == GPU
    assert devices.choose_device(None, "here") == torch.device("cuda:0")
    assert log.messages == ["Using the device cuda:1, as requested."]  # the other is tried first


@pytest.mark.parametrize(("requested", "warns"), [(None, True), ("cpu", False)])
def test_an_nvidia_card_beside_a_cpu_only_torch_gets_the_fix(monkeypatch, log, requested, warns):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(devices, "_nvidia_card", lambda: "NVIDIA GeForce RTX 4070")
    assert devices.choose_device(requested, "here") == CPU
    assert ("RTX 4070" in log.text and "reinstall torch" in log.text) == warns


def test_ram_is_not_promised_twice(two_gpus, tmp_path, monkeypatch):
    monkeypatch.setattr(room.shutil, "disk_usage", lambda folder: Mock(free=99 * GIB))
    shared = room.MemoryBudget()
    places = [str(shared.place("auto", 9 * GIB, CPU, tmp_path, "here")) for _ in range(2)]
    assert places == ["cpu", "disk"]


def test_a_rollout_that_cannot_fit_is_refused(tmp_path):
    config = {"default_settings": small(hyperparameters={"buffer_size": 10**13})}
    with pytest.raises(ConfigError, match=r"needs .* GiB, but cpu has .* Lower buffer_size"):
        run(Synthetic(), tmp_path, config)
