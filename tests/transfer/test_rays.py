from functools import partial

import numpy as np
import pytest

import tiltyard
from tests.transfer.ray_games import Lidar, UnityRays
from tiltyard.config.sections.mapping import InitMapping, SensorMapping
from tiltyard.envs.environment import Steps
from tiltyard.envs.gymnasium import GymnasiumEnvironment
from tiltyard.errors import ConfigError
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec
from tiltyard.transfer import trial
from tiltyard.transfer.matching import match
from tiltyard.transfer.rays import possible_layouts, unity_widths
from tiltyard.transfer.teacher import Advice, Teacher

HIT, MISS = [1, 0, 0.25], [0, 1, 1]  # for one tag


def places(before, seen, **own):
    layouts = possible_layouts(before, np.array([seen], "f4"), "eyes", SensorMapping(**own))
    return [each.places.tolist() for each in layouts]


def test_more_rays_keep_their_angles():
    # The middle, far right and far left become rays 0, 3 and 4 of five.
    assert places(9, HIT + MISS * 4)[0] == [0, 1, 2, 9, 10, 11, 12, 13, 14]
    assert places(9, HIT + MISS * 4, alternating_rays=False)[0] == [0, 1, 2, 6, 7, 8, 12, 13, 14]


def test_a_new_tag_moves_the_miss_and_the_distance_of_every_ray():
    assert places(9, [0, 1, 0, 0.5] * 3)[0] == [0, 2, 3, 4, 6, 7, 8, 10, 11]


def test_a_given_count_leaves_only_its_layouts():
    seen = [0, 0, 0, 1, 1] * 4 + [1, 0, 0, 0, 0.5]  # from five rays of 3, or three of 5
    assert places(15, seen, former_rays=5)[0][:6] == [0, 3, 4, 5, 8, 9]
    assert places(15, seen, former_rays=3)[0][:6] == [0, 1, 2, 3, 4, 15]
    with pytest.raises(ConfigError, match="does not fit former_rays: 16"):
        places(15, seen, former_rays=16)


@pytest.mark.parametrize("values", [[0, 1, 0] * 3, [0.3, -0.2, 0.5] * 3, [1, 1, 0.5] * 3])
def test_other_vectors_are_not_taken_for_unitys_rays(values):
    assert not list(unity_widths(np.array([values], "f4"), "state"))


def test_a_one_hot_vector_has_no_rays():
    assert places(4, [0] * 8 + [1]) == [[0, 1, 2, 3]]


def test_signed_values_that_vary_apart_need_no_trial():
    rows = np.random.default_rng(0).normal(size=(800, 10))
    assert len(possible_layouts(8, rows, "state", SensorMapping())) == 1
    assert len(possible_layouts(8, np.abs(rows), "state", SensorMapping())) > 1


def test_each_frame_of_a_stack_has_the_layout():
    old, new = (
        BehaviorSpec((SensorSpec("eyes", (2 * size,), stack=2),), ActionSpec(1)) for size in (3, 9)
    )
    seen = np.array([[0] * 9 + HIT + MISS * 2], "f4")
    likeliest, *_ = match(old, new, InitMapping()).layouts(InitMapping(), [seen])[0]
    assert likeliest.places.tolist() == [0, 1, 2, 9, 10, 11]


class Reader:
    """A perfect old policy, which knows the observation for each target."""

    memory_size = 0

    def __init__(self, game):
        self.known = np.array([np.mean([game.observe(x) for _ in range(50)], 0) for x in TARGETS])

    def advise(self, observations, mask, memory):
        weights = np.ptp(self.known, axis=0) > 0.5
        errors = ((observations[0][:, None] - self.known) ** 2 * weights).sum(axis=2)
        probabilities = np.eye(5, dtype="f4")[errors.argmin(axis=1)]
        return Advice(np.zeros((len(mask), 0, 3), "f4"), probabilities), memory


TARGETS = np.linspace(-1, 1, 5)
CHANGES = {
    "rays and tags": (UnityRays, {"rays": 9, "tags": 3}),
    "rays in order": (partial(UnityRays, alternating=False), {"rays": 9}),
    "inside a collider": (partial(UnityRays, inside=True), {"rays": 9, "tags": 2}),
    "own rays": (Lidar, {"rays": 9}),
    "fewer": (partial(Lidar, rays=9), {"rays": 5}),
    "circle": (partial(Lidar, circle=True), {"rays": 15}),
    "two values a ray": (partial(Lidar, flags="by ray"), {"rays": 9}),
    "two lists": (partial(Lidar, flags="by value"), {"rays": 9}),
    "other values": (Lidar, {"after": 7}),
}


@pytest.mark.parametrize(("make", "change"), CHANGES.values(), ids=CHANGES)
def test_the_layout_that_wins_shows_the_old_policy_what_it_saw(make, change):
    before, now = make(), make(**change)
    game = GymnasiumEnvironment(partial(make, **change), copies=32)
    old, new = GymnasiumEnvironment(make).specs["Agent"], game.specs["Agent"]
    mapping = match(old, new, InitMapping())
    before.reset(seed=0)
    seen = np.array([now.reset(seed=seed)[0] for seed in range(300)])
    layouts = [each.places for each in mapping.layouts(InitMapping(), [seen])[0]]
    teacher = Teacher(reader := Reader(before), mapping, {})
    played = trial.Trial(teacher, {0: layouts}, new.actions, np.random.default_rng(0))
    game.reset()
    while not played.is_over:
        game.send({"Agent": played.answer(game.receive().steps["Agent"])})

    now.inside = False
    rows = np.array([now.observe(x) for x in TARGETS])[:, layouts[played.races[0].left[0]]]
    advice, _ = reader.advise([rows], np.ones((5, 5), bool), None)
    assert advice.probabilities.argmax(axis=1).tolist() == [0, 1, 2, 3, 4]


def winner(means, seed):
    random, race = np.random.default_rng(seed), trial.Race(len(means))
    for count in range(1, 601):
        layout = race.next_layout(random)
        reward = random.normal(means[layout])
        race.episodes[layout].append(trial._Episode({}, None, reward, is_over=True))
        if count % 20 == 0:
            race.cut(count / 600)
    (left,) = race.left
    return left


def test_luck_seldom_beats_the_likeliest_layout_and_a_real_lead_does():
    assert sum(winner([1] * 20, seed) == 0 for seed in range(20)) >= 18
    assert sum(winner([1] * 19 + [3], seed) == 19 for seed in range(20)) >= 18


def test_a_game_that_never_ends_or_pays_keeps_the_likeliest(monkeypatch):
    monkeypatch.setattr(trial, "_MOST_STEPS", 600)
    monkeypatch.setattr(trial, "_LONGEST_EPISODE", 10)
    (game := Lidar()).reset(seed=0)
    spec = GymnasiumEnvironment(Lidar).specs["Agent"]
    teacher = Teacher(Reader(game), match(spec, spec, InitMapping()), {})
    layouts = [np.arange(10), np.arange(10)[::-1]]
    played = trial.Trial(teacher, {0: layouts}, spec.actions, np.random.default_rng(0))
    steps = Steps(0, np.arange(4), (np.ones((4, 10), "f4"),), np.zeros(4, "f4"), np.zeros(4, bool))
    for tick in range(200):
        played.answer(steps)
        if tick == 25:
            played.forget(None)
    assert played.races[0].left == [0]
    assert len(played.races[0].scores(1)) > 20


def test_a_transfer_keeps_its_skill_and_says_which_layout_it_took(tmp_path, capsys):
    own = {"trainer_type": "auto", "hyperparameters": {"method": "on_policy"}, "max_steps": 5000}
    flags = {"results_dir": str(tmp_path), "seed": 1, "num_areas": 16}
    before = partial(UnityRays, alternating=False)
    now = partial(before, rays=9, tags=3)
    tiltyard.train({"default_settings": own}, env=before, run_id="old", quiet=True, **flags)
    config = {"default_settings": own | {"max_steps": 1}}
    run = tiltyard.train(config, env=now, run_id="new", initialize_from="old", **flags)
    assert (
        "had 5 rays of 3 values, and now has 9 of 5, from side to side" in capsys.readouterr().out
    )
    result = tiltyard.evaluate(run.folder, env=now, episodes=100, seed=1, quiet=True)
    assert result.scores[0].mean_reward > 0.9
