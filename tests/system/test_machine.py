"""The cores and memory that a run may use, on a machine of 64 cores and 100 GB. It has 1 GB."""

from types import SimpleNamespace

import pytest

from tiltyard.system import machine

GB = 10**9
V1 = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n"


@pytest.mark.parametrize(
    ("groups", "files", "cores", "gigabytes"),
    [
        (None, {}, 48, 100),
        ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, 48, 100),
        ("0::/\n", {"cpu.max": "250000 100000", "memory.max": 8 * GB}, 3, 7),
        ("0::/job/step\n", {"job/cpu.max": "50000 100000", "job/step/memory.max": 6 * GB}, 1, 5),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 10}, 48, 100),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": 40, "cpu,cpuacct/cpu.cfs_period_us": 10}, 4, 100),
        (V1, {"memory/docker/a/memory.limit_in_bytes": 5 * GB}, 48, 4),
    ],
)
def test_affinity_and_containers_limit_them(tmp_path, monkeypatch, groups, files, cores, gigabytes):
    for name, content in (files | ({"own": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(content))
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(48), raising=False)
    monkeypatch.setattr("psutil.cpu_count", lambda logical: 64)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=100 * GB))
    monkeypatch.setattr("psutil.Process.memory_info", lambda _: SimpleNamespace(rss=GB))
    assert machine.usable_cores() == cores
    assert machine.free_memory() == gigabytes * GB
