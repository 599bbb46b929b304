import sys
from types import SimpleNamespace

import pytest
from pettingzoo.utils.conversions import parallel_wrapper_fn

from tests.envs.pettingzoo.games import Ring
from tiltyard.envs.local import open_local
from tiltyard.errors import TiltyardError


@pytest.fixture
def module(monkeypatch):
    def open_it(**members):
        monkeypatch.setitem(sys.modules, "mine", SimpleNamespace(__spec__=None, **members))
        return open_local("pettingzoo:mine", copies=2)

    return open_it


@pytest.mark.parametrize(
    ("name", "behavior"),
    [
        ("classic/connect_four-v3", "player"),
        ("classic/rps_v2", "player"),
        ("mpe2:mpe/simple_spread-v4", "agent"),
        ("tests.envs.pettingzoo.games:Echo", "red"),
    ],
)
def test_games_open_by_id_and_by_constructor(name, behavior):
    assert list(open_local(f"pettingzoo:{name}").specs) == [behavior]


def test_an_unknown_id_is_explained():
    with pytest.raises(TiltyardError, match="Did you mean 'classic/connect_four-v3'"):
        open_local("pettingzoo:classic/connect_four-v2")


def test_the_first_constructor_that_works_is_used(module, caplog):
    assert list(module(raw_env=Ring).specs) == ["player"]
    assert list(module(parallel_env=parallel_wrapper_fn(Ring), env=Ring).specs) == ["player"]
    (warning,) = caplog.messages
    assert "made with env, since parallel_env failed" in warning


def test_only_a_fault_in_the_games_own_code_keeps_its_traceback(module):
    with pytest.raises(TiltyardError, match=r"not installed.*no_card_engine"):
        module(env=lambda: __import__("no_card_engine"))
    with pytest.raises(TiltyardError, match=r"no options.*'seats'"):
        module(env=lambda seats: Ring())
    with pytest.raises(ZeroDivisionError):
        module(env=lambda: 1 / 0)
