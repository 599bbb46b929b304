import pytest
import torch

from tests.runs.mlagents import their_files as theirs
from tests.runs.mlagents.their_files import config, started, write_run


def rewritten(saved, rename):
    def keys(module):
        return {new: value for key, value in module.items() if (new := rename(key))}

    return {name: keys(module) for name, module in saved.items()}


def as_in_0_25(saved):
    saved = rewritten(saved, lambda key: key.replace("_body_endoder", "linear_encoder"))
    critic = saved.get("Optimizer:critic", {})
    if critic.pop("network_body._current_max_agents", None) is not None:
        key = "value_heads.value_heads.extrinsic.weight"
        critic[key] = critic[key][:, :-1]
    return saved


def as_in_0_24(saved):
    saved = rewritten(as_in_0_25(saved), lambda key: "observation_encoder" not in key and key)
    critic = saved.pop("Optimizer:critic", None) or saved.pop("Optimizer:value_network")
    saved["Policy"] |= theirs.under("critic", critic)
    if "Optimizer:q_network" in saved:
        saved["Optimizer:value_network"] = saved.pop("Optimizer:q_network")
    return saved


@pytest.mark.parametrize(
    ("kind", "release"),
    [(kind, each) for kind in ("ppo", "sac") for each in (as_in_0_24, as_in_0_25)]
    + [("poca", as_in_0_25)],
)
def test_an_early_release_gives_the_networks_that_a_later_one_would(tmp_path, kind, release):
    saved = theirs.checkpoint(kind)
    if kind == "poca":  # as if it ignored the group's size
        saved["Optimizer:critic"]["value_heads.value_heads.extrinsic.weight"][:, -1] = 0
        saved["Optimizer:critic"]["network_body._current_max_agents"] = torch.tensor(1)
    networks = []
    for name, content in {"early": release(saved), "later": saved}.items():
        write_run(tmp_path / name, content)
        parts = started(tmp_path / name, config(kind)).checkpoint().parts
        networks.append({key: part for key, part in parts.items() if "optimizer" not in key})
    assert len(networks[0]) > 1
    torch.testing.assert_close(*networks, rtol=0, atol=0)
