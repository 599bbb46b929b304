import logging
import signal
from pathlib import Path

import pytest

from tiltyard.cli.grim import wrapper
from tiltyard.cli.grim.extra_output import ExtraOutput, spelt_out
from tiltyard.config.loading import load_settings
from tiltyard.training.results import BehaviorResult


def result(name, steps, max_steps, reward=None):
    return BehaviorResult(
        name=name,
        steps=steps,
        max_steps=max_steps,
        mean_reward=reward,
        model=Path(),
        score=None,
        best_model=None,
    )


@pytest.fixture
def watched(caplog):
    """The lines for results that are reported at these times, with a summary every 100 steps."""

    def watched(reports, **flags):
        caplog.set_level(logging.INFO)
        settings = load_settings({"default_settings": {"summary_freq": 100}}, **flags)
        output = ExtraOutput(settings, iter([0, *reports, 3600]).__next__)
        for results in reports.values():
            output.on_progress(results)
        output.close(0, is_finished=True)
        return [line.removeprefix("Estimated time remaining: ") for line in caplog.messages]

    return watched


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (93784, "1 days, 2 hours, 3 minutes, 4 seconds"),
        (120, "2 minutes"),
        (3599.7, "1 hours"),
        (86401, "1 days, 1 seconds"),
        (0.2, "0 seconds"),
    ],
)
def test_durations(seconds, text):
    assert spelt_out(seconds) == text


def test_the_estimate_counts_neither_resumed_steps_nor_the_wait_for_the_game(watched):
    steps = {500: 9010, 505: 9060, 510: 9110, 540: 9210, 600: 10020}
    lines = watched({time: [result("A", step, 10000, -1.5)] for time, step in steps.items()})
    assert lines == [
        "1 minutes, 29 seconds",  # 890 steps, at 100 in 10 s
        "2 minutes, 38 seconds",  # 790 steps, at 200 in 40 s
        "0 seconds",
        "Run ppo ended after 1 hours.",
        "It completed successfully.",
        "Final Mean Reward: -1.500",
    ]


def test_the_slowest_behavior_sets_the_estimate_and_each_has_its_reward(watched):
    lines = watched(
        {
            0: [result("Fast", 0, 1000)],
            10: [result("Fast", 100, 1000), result("Late", 0, 500)],
            20: [result("Fast", 200, 1000, 2.0), result("Late", 10, 500)],
        }
    )
    assert lines[:2] == ["1 minutes, 30 seconds", "8 minutes, 10 seconds"]
    assert lines[-2:] == ["Final Mean Reward: 2.000 (Fast)", "Final Mean Reward: none (Late)"]


def test_a_time_limit_caps_the_estimate(watched):
    reports = {5: [result("A", 0, 10**6)], 15: [result("A", 100, 10**6)]}
    assert watched(reports, time_limit="1m")[0] == "50 seconds"


def test_a_stopped_run_is_exported_and_summed_up(monkeypatch, capsys):
    on_progress = ExtraOutput.on_progress

    def report_and_stop(output, results):
        on_progress(output, results)
        if results[0].steps >= 400:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(ExtraOutput, "on_progress", report_and_stop)
    arguments = "--export-path out config/ball.yaml --env game:ball --seed 1"
    assert wrapper.main(arguments.split()) == 0
    assert "It was stopped early.\n[INFO] Final Mean Reward: " in capsys.readouterr().out
    assert Path("out/3DBall.onnx").read_bytes() == Path("results/ppo/3DBall.onnx").read_bytes()
