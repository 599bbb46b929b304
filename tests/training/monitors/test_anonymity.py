"""Nothing that a user wrote reaches an event. The settings are made from their types alone."""

import json
import random
from pathlib import Path
from types import NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import torch
from pydantic import BaseModel

from tests.training.synthetic import SPEC
from tiltyard.config.loading import load_settings
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.hyperparameters import PPOHyperparameters
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.unity.analytics import Declaration
from tiltyard.runs.folder import RunFolder
from tiltyard.training.monitors.analytics import Analytics
from tiltyard.training.monitors.anonymity import anonymous, digest

MARKER = "marker"


class Planter:
    """Fills every setting, skipping validation so that no text can be turned away."""

    def __init__(self, seed):
        self.random, self.texts, self.places = random.Random(seed), [], set()

    def text(self):
        around = self.random.choice(["", "C:\\Users\\", '"', "é\udc80", "ppo ", "0" * 57])
        self.texts.append(f"{around}{MARKER}{len(self.texts)}")
        return self.texts[-1]

    def make(self, kind):
        origin, parts = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return self.make(parts[0])
        if origin is Literal:
            return self.random.choice(parts)
        if origin in (Union, UnionType):
            return self.make(self.random.choice([part for part in parts if part is not NoneType]))
        if origin in (tuple, list):
            return origin(self.make(parts[0] if part is ... else part) for part in parts)
        if origin is dict:
            return {self.make(parts[0]): self.make(parts[1])}
        if kind is Any:
            return self.make(self.random.choice([str, int, Path, list[Any], dict[str, Any]]))
        if kind is Path:
            return Path(MARKER)
        if kind is str:
            return self.text()
        if kind in (bool, int, float):
            return kind(self.random.randint(0, 3))
        assert issubclass(kind, BaseModel), f"teach this test to make a {kind}"
        values = {}
        for key, field in kind.model_fields.items():
            self.places.add((kind, key))
            values[key] = self.make(field.annotation)
        return kind.model_construct(**values)


def places_in(kind):
    if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel):
        for key, field in kind.model_fields.items():
            yield kind, key
            yield from places_in(field.annotation)
    for part in get_args(kind):
        yield from places_in(part)


def reported(settings, name, behavior, folder):
    """All that is written and sent."""
    sent, run = [], RunFolder(folder)
    game = SimpleNamespace(
        specs={name: SPEC},
        package_version=None,
        declarations=lambda name: [Declaration((3,), (1,), False)],
        send_analytics=sent.append,
    )
    settings = settings.replacing("checkpoint_settings", inference=False)
    settings = settings.replacing("env_settings", send_analytics=True)
    Analytics(settings, run, game).add_behavior(
        SimpleNamespace(name=name, settings=behavior, actor=torch.ones(0))
    )
    assert len(sent) == 2
    return run.analytics.read_text("ascii") + b"".join(sent).decode("latin-1")


def test_a_marker_in_every_text_valued_setting_is_never_found(tmp_path):
    reached = set()
    for seed in range(30):
        planter = Planter(seed)
        settings = planter.make(Settings)
        ((name, behavior),) = settings.behaviors.items()
        everything = reported(settings, name, behavior, tmp_path / str(seed))
        assert MARKER not in everything
        hashed = set(planter.texts) - set(settings.env_settings.env_args)  # those are redacted
        assert all(digest(text) in everything for text in hashed)
        reached |= planter.places
    assert reached == set(places_in(Settings))


def test_a_plug_ins_name_keys_and_choices_are_text_too(tmp_path):
    class Custom(PPOHyperparameters):
        marker_rate: float = 0.125
        style: Literal["marker"] = "marker"
        beta_schedule: Literal["marker"] = "marker"

    class Foreign(BaseModel):
        marker: Literal["marker"] = "marker"

    for section in (Foreign(), Custom.model_construct()):
        changes = {"trainer_type": MARKER, "hyperparameters": section}
        behavior = BehaviorSettings().model_copy(update=changes)
        assert MARKER not in reported(Settings(), "B", behavior, tmp_path)
    kept = anonymous(behavior)["hyperparameters"]
    assert (kept["batch_size"], kept[digest("marker_rate")]) == (1024, 0.125)


def test_numbers_and_choices_pass_but_not_a_name_that_is_spelt_like_one():
    criteria = {"behavior": "linear", "threshold": "inf"}
    lessons = [
        {"name": "a", "value": 2, "completion_criteria": criteria},
        {"name": "b", "value": 3},
    ]
    config = {
        "behaviors": {"linear": {"trainer_type": "sac", "threaded": True, "init_path": "simple"}},
        "environment_parameters": {"seed": {"curriculum": lessons}},
    }
    result = json.loads(json.dumps(anonymous(load_settings(config, run_id="ppo")), allow_nan=False))
    behavior = result["behaviors"][digest("linear")]
    assert (behavior["trainer_type"], behavior["threaded"]) == ("sac", True)
    assert behavior["network_settings"]["vis_encode_type"] == "simple"
    assert behavior["init_path"] == digest("simple")
    assert result["checkpoint_settings"]["run_id"] == digest("ppo")
    assert result["environment_parameters"][digest("seed")]["curriculum"][0]["value"] == {
        "sampler_type": "constant",
        "sampler_parameters": {"seed": -1, "value": 2.0},
    }


def test_the_digest_is_unitys():
    # printf 3DBall | openssl dgst -sha256 -hmac unity.ml-agents
    assert digest("3DBall") == "7fb08c31c9c1eb51cb6e40d0b764d4a18e77d367627c0a6072d9d128fd5e3b6b"


def test_a_secret_is_not_even_hashed():
    settings = load_settings(env_args=["pin=1234", "size=4"])
    hashed = anonymous(settings)["env_settings"]["env_args"]
    assert hashed == [digest("pin=REDACTED"), digest("size=4")]
