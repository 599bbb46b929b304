from types import SimpleNamespace

from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.restarts import Restarts


def test_the_restarts_of_each_process_are_limited_in_rate_and_in_total(monkeypatch):
    def allow(restarts, now, index=0):
        monkeypatch.setattr("tiltyard.envs.restarts.time", SimpleNamespace(monotonic=lambda: now))
        return restarts.allow(index, "It failed.", has_worked=True)

    limited = Restarts(EnvSettings(max_lifetime_restarts=2))
    assert [allow(limited, now) for now in (0, 59, 61, 500)] == [True, False, True, False]
    assert allow(limited, 500, index=1)
    unlimited = Restarts(EnvSettings(max_lifetime_restarts=-1, restarts_rate_limit_n=-1))
    assert all(allow(unlimited, 0) for _ in range(50))
