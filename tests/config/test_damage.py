"""Whatever happens to a file, it is read or refused with its name, and never at length."""

import copy
import functools
import json
import operator
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tiltyard.config.files.writer import yaml_text
from tiltyard.config.loading import load_settings
from tiltyard.config.minimal import minimal_config
from tiltyard.errors import ConfigError

CURRICULUM = {"measure": "progress", "thresholds": [0.5], "parameters": {"wall": [1, 2]}}
SAMPLERS = {
    "resampling-interval": 5,
    "mass": {"sampler-type": "multirange_uniform", "intervals": [[1, 2]]},
}
FLAT = {
    "default": {"trainer": "ppo", "gamma": 0.9, "use_curiosity": True, "curiosity_enc_size": 8},
    "A": {
        "trainer": "sac",
        "num_update": 2,
        "train_interval": 4,
        "use_recurrent": True,
        "memory_size": 8,
        "hidden_units": [8],
        "pretraining": {"demo_path": "d"},
        "self_play": {"play_against_current_self_ratio": 0.5},
        "reward_signals": {"reward_signal_num_update": 1, "gail": {"demo_path": "d"}},
    },
    "B": "A",
}
TODAY = {
    "default_settings": {"trainer_type": "ppo", "hyperparameters": {"learning_rate": 1e-4}},
    "behaviors": {"Café": {"max_steps": "5e5", "reward_signals": {"rnd": {}}}},
    "environment_parameters": {"mass": 1},
    "env_settings": {"env_path": "C:\\game.exe"},
}
SECTIONS = TODAY | {"curriculum": {"A": CURRICULUM}, "parameter_randomization": SAMPLERS}
# What a file may hold, and the argument that takes it.
FILES = [
    (TODAY, "config"),
    (FLAT, "config"),
    (SECTIONS, "config"),
    (CURRICULUM, "config"),
    (SAMPLERS, "config"),
    (CURRICULUM, "curriculum"),
    ({"A": CURRICULUM}, "curriculum"),
    (SAMPLERS, "sampler"),
]

examples = settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_or_refused(content, argument):
    Path("c.yaml").write_bytes(content)
    try:
        return load_settings(**{argument: "c.yaml"})
    except ConfigError as error:
        refusal = str(error)
    assert "c.yaml" in refusal
    return None


def paths(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield (key,)
        if isinstance(data[key], dict | list):
            yield from ((key, *rest) for rest in paths(data[key]))


SYNTAX = st.text("\n\t :-[]{},&*!|>'\"%#?\\<0.exU_", max_size=6).map(str.encode)
KEYS = st.sampled_from(
    sorted({str(path[-1]) for data, _ in FILES for path in paths(data)} | {"memory", "", "a.b"})
)
JUNK = st.recursive(
    st.sampled_from([None, True, False, -1, 0, 3, 0.5, 1e-320, 10**400, "None", "1e999", "A"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)


@examples
@given(st.sampled_from(FILES), st.sampled_from([yaml_text, json.dumps]), st.data())
def test_damaged_text(file, write, draws):
    content = write(copy.deepcopy(file[0])).encode()
    for _ in range(draws.draw(st.integers(1, 2))):
        start, length = draws.draw(st.integers(0, len(content))), draws.draw(st.integers(0, 10))
        damage = draws.draw(SYNTAX | st.binary(max_size=4))
        content = content[:start] + damage + content[start + length :]
    read_or_refused(content, file[1])


@examples
@given(st.sampled_from(FILES), st.data())
def test_damaged_structure(file, draws):
    data = copy.deepcopy(file[0])
    for _ in range(draws.draw(st.integers(1, 2))):
        *parents, key = draws.draw(st.sampled_from(list(paths(data))))
        parent = functools.reduce(operator.getitem, parents, data)
        if isinstance(parent, dict) and draws.draw(st.booleans()):
            parent[draws.draw(KEYS)] = parent.pop(key)
        else:
            parent[key] = draws.draw(JUNK)
    if loaded := read_or_refused(json.dumps(data).encode(), file[1]):
        assert load_settings(loaded.to_dict()) == loaded


@pytest.mark.parametrize(("data", "argument"), FILES)
def test_the_undamaged_files_load_and_upgrade(data, argument):
    loaded = read_or_refused(json.dumps(data).encode(), argument)
    assert load_settings(minimal_config(loaded)) == loaded


def numbered(line, count):
    return "".join(line.format(n=n, before=n - 1) for n in range(1, count + 1))


TOO_MANY = "expands to over 30,000 keys and values"
OVERSIZED = {
    "bytes": ("#" * 500_001, "over 500,000 bytes"),
    "text": ("a: " + "x" * 5001, "over 5,000 characters"),
    # The syntax errors at the ends show that parsing stops early.
    "values": ("[" + "1," * 31_000 + "}", TOO_MANY),
    "nesting": ("a: " + "[" * 40 + "}", "beyond 32 levels"),
    "deep nesting": ("- " * 5000, "beyond 32 levels"),
    "cycle": ("a: &a [*a]\n", "refers to itself"),
    "merge cycle": ("a: &a {<<: *a}\n", "refers to itself"),
    "aliases": (
        "a0: &a0 1\n" + numbered("a{n}: &a{n} [" + "*a{before}," * 9 + "]\n", 12),
        TOO_MANY,
    ),
    "merges": (
        "a0: &a0 {}\n" + numbered("a{n}: &a{n} {{<<: [" + "*a{before}," * 9 + "]}}\n", 12),
        TOO_MANY,
    ),
    "aliased text": (f"a: &a {'x' * 5000}\nb: [{'*a,' * 400}]", TOO_MANY),
    "behaviors": ("behaviors:\n" + numbered("  b{n}:\n", 251), "251 behaviors. The limit is 250"),
    "inherited values": (
        f"default_settings: {{x: [{'1,' * 400}]}}\nbehaviors:\n" + numbered("  b{n}:\n", 100),
        TOO_MANY,
    ),
    "flat values": (f"default: {{x: [{'1,' * 400}]}}\n" + numbered("b{n}:\n", 100), TOO_MANY),
    "old lessons": (
        f"measure: reward\nthresholds: [{'1,' * 99}]\nparameters:\n  a: &a [{'1,' * 100}]\n"
        + numbered("  a{n}: *a\n", 30),
        TOO_MANY,
    ),
}


@pytest.mark.parametrize("name", OVERSIZED)
def test_limits(refusal, name):
    text, expected = OVERSIZED[name]
    assert expected in refusal(text.encode())


def test_a_mapping_has_the_same_limits():
    data = [1]
    for _ in range(30):
        data = [data, data]
    with pytest.raises(ConfigError, match=TOO_MANY):
        load_settings({"a": data})


def test_a_flood_of_mistakes_is_cut_short(refusal, caplog):
    message = refusal(numbered("a{n}: 1\na{n}: 2\n", 300))
    assert message.startswith("The settings have 300 problems; here are the first 50")
    assert len(caplog.messages) == 50


@pytest.mark.parametrize("argument", ["config", "curriculum", "sampler"])
@pytest.mark.parametrize("name", ["x" * 5000, "a\0b"], ids=["long", "null"])
def test_impossible_paths(argument, name):
    with pytest.raises(ConfigError, match=r"cannot be read|no config file"):
        load_settings(**{argument: name})
