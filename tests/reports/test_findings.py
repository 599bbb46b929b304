"""The numbers behind the charts, and the sentences drawn from them."""

import json

import numpy as np
import pytest

from tests.reports.folders import search_data, trial, write_run
from tiltyard import wording
from tiltyard.reports import headlines
from tiltyard.reports.curves import MOST_POINTS, band, extremes, final, smoothed
from tiltyard.reports.effects import effect_charts, explained
from tiltyard.reports.history import Series
from tiltyard.reports.time_breakdown import TimeBreakdown, advice, read_breakdown
from tiltyard.runs.search import StoredSearch


def series(values):
    steps = 1000.0 * np.arange(1, len(values) + 1)
    return Series(steps, steps / 100, np.array(values, float))


def test_smoothing_removes_noise_without_lag():
    x = np.arange(10_000.0)
    places, line = smoothed(x, 3 * x + 1)
    assert len(places) == MOST_POINTS
    assert line == pytest.approx(3 * places + 1, abs=3)
    noise = np.random.default_rng(0).normal(size=200)
    assert smoothed(x[:200], noise)[1].std() < 0.5


def test_a_brief_collapse_still_shows_in_a_long_run():
    values = np.ones(10_000)
    values[7_010] = -5
    low, high = extremes(values)
    assert (len(low), low.argmin(), low.min(), high.min()) == (MOST_POINTS, 140, -5, 1)


def test_a_band_does_not_extend_a_seed_that_ended_early():
    merged = band([(np.array([0, 2.0]), np.array([0, 4.0])), (np.arange(4.0), np.ones(4))])
    assert merged.mean.tolist() == [0.5, 1.5, 2.5, 1]
    assert (merged.low.tolist(), merged.high.tolist()) == ([0, 1, 1, 1], [1, 2, 4, 1])
    assert merged.has_all.tolist() == [True, True, True, False]


def test_by_time_a_fast_seed_that_ends_does_not_look_like_a_collapse():
    fast, slow = (np.array([0, 1.0]), np.array([0, 8.0])), (np.arange(5.0), 2 * np.arange(5.0))
    merged = band([fast, slow], hold=True)
    assert merged.mean.tolist() == [0, 5, 6, 7, 8]
    assert merged.has_all.tolist() == [True, True, False, False, False]


def test_the_final_score_is_the_mean_of_the_last_tenth():
    assert (final(series(range(30))), final(series([5, 7]))) == (28, 7)
    steps = np.array([1000, 2000, 2002.0])  # a run's last summary may cover only a few steps
    assert final(Series(steps, steps, np.array([0, 10, 0.0]))) == pytest.approx(9.9, abs=0.01)


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        (lambda x: 100 * x, "still rising"),
        (lambda x: 100 * np.minimum(2 * x, 1), "levelled off"),
        (lambda x: 100 * np.sin(3 * x), "It was higher"),
        (lambda x: -100 * x, "highest at the start"),
        (lambda x: 0 * x, "within its noise"),
    ],
)
def test_the_trend_is_seen_through_noise(shape, words):
    random, x = np.random.default_rng(0), np.linspace(0, 1, 100)
    said = [
        headlines.progress("R", [series(shape(x) + random.normal(0, 4, 100))]) for _ in range(50)
    ]
    assert sum(words in each for each in said) >= 46


@pytest.mark.parametrize(
    ("seeds", "words"), [([9], "One seed cannot"), ([9, 4], "overlap"), ([9, 6], "beat all 2")]
)
def test_a_lead_is_qualified_by_the_seeds(seeds, words):
    sentence = headlines.comparison("Reward", [("c", [0]), ("a", [1, 5]), ("b", seeds)])
    assert "highest in “b”" in sentence
    assert "against 3 in “a”" in sentence
    assert words in sentence


def test_explained_variance():
    # Within: 4 on 4 degrees of freedom. In all: 28 on 5.
    assert explained([[1, 2, 3], [5, 6, 7]]) == pytest.approx(1 - (4 / 4) / (28 / 5))
    assert explained([[1], [2]]) is explained([[1, 1], [1, 1]]) is None


@pytest.mark.parametrize(("minimize", "best"), [(False, "big"), (True, "small")])
def test_the_parameter_that_matters_comes_first(minimize, best):
    random = np.random.default_rng(0)
    parameters = {"a.idle": {"low": 0, "high": 1}, "a.size": {"choices": ["small", "big"]}}
    trials = [
        trial(f"t{n}", 5 * (size == "big") + random.normal(), {"a.idle": idle, "a.size": size})
        for n, (idle, size) in enumerate(zip(random.random(40), ["small", "big"] * 20, strict=True))
    ]
    size, idle = effect_charts(StoredSearch(**search_data(parameters, trials, minimize=minimize)))
    assert (size.title, idle.title, idle.caption) == ("size", "idle", "No clear effect.")
    assert size.caption.endswith(f"Best on average: {best}.")


def test_our_time_breakdown(tmp_path):
    assert read_breakdown(write_run(tmp_path) / "run_logs/timers.json") == (6, 1, 2, 1)


def test_upstreams_time_breakdown(shared):
    timing = read_breakdown(shared / "real-files/results/ppo/run_logs/timers.json")
    # env_step less _take_step; _take_step; trainer_advance; the rest of 228.27.
    assert timing == pytest.approx((149.94, 29.98, 12.20, 36.15), abs=0.01)


def test_upstreams_threads_learn_beside_the_other_stages(tmp_path):
    def node(total, **children):
        return {"total": total, "children": children}

    thread = node(10, trainer_advance=node(10, _update_policy=node(4)))
    root = node(10, env_step=node(9), trainer_threads=node(0, thread_root=thread))
    (tmp_path / "timers.json").write_text(json.dumps(root))
    assert read_breakdown(tmp_path / "timers.json") == (9, 0, 4, 1)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"total": 1}', '{"children": {"a": 1}}'])
def test_damaged_timers_are_no_timers(tmp_path, text):
    (tmp_path / "timers.json").write_text(text)
    assert read_breakdown(tmp_path / "timers.json") is None


@pytest.mark.parametrize(
    ("timing", "settings", "words"),
    [
        ((6, 1, 1, 90), {}, "on a build"),
        ((6, 1, 1, 0), {("env_settings", "env_path"): "Build/Game"}, "--no-graphics"),
        ((6, 1, 1, 0), {("env_settings", "env_path"): "gym:Ant-v5"}, "step cheaper"),
        ((1, 6, 1, 0), {}, "more agents"),
        ((1, 1, 6, 0), {("behaviors", "B", "trainer_type"): "ppo"}, "num_epoch"),
        ((1, 1, 6, 0), {("behaviors", "B", "trainer_type"): "sac"}, "steps_per_update"),
        ((1, 1, 1, 0), {}, "No one stage"),
    ],
)
def test_advice(timing, settings, words):
    assert words in advice(TimeBreakdown(*timing), settings)


def test_wording():
    assert [*map(wording.number, [-0.0, 999.7, 1234.5, 3e-5])] == ["0", "1,000", "1,234", "3e-5"]
    assert [*map(wording.compact, [1200, 50_000, 999_999, 2.5e6])] == ["1200", "50k", "1M", "2.5M"]
    assert [*map(wording.duration, [2, 59.7, 3599.9])] == ["2.0 s", "1 min 0 s", "1 h 0 min"]
