"""What each feature must achieve, and the control that must fail without it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import tiltyard

from .scoring import (
    blinded_return,
    mean_return,
    random_return,
    wins_against_early_selves,
    wins_against_random,
)
from .standalone import best_summary, on_ball, on_gymnasium
from .variants import EXAMPLES, Changes

Score = Callable[[Path, str], float]  # from the exported model and the environment's name


@dataclass(frozen=True)
class Control:
    changes: Changes  # which take the feature out of the example
    below: float  # what every seed must stay under
    label: str
    score: Score | None = None  # for a control that is played differently, not trained differently


@dataclass(frozen=True)
class Experiment:
    name: str
    example: str  # a file in examples/
    measure: str
    score: Score
    at_least: float  # on every seed
    control: Control | None = None  # None where the score is itself a contest with the control
    # Puts a recording in the runs' folder, and gives its mean return. Scores are then scaled so
    # that a random player has 0 and the expert 1.
    expert: Callable[[Path], float] | None = None


def record_ball_expert(folder: Path) -> float:
    model = tiltyard.demo(folder).behaviors["3DBall"].model
    return fmean(tiltyard.record(model, folder / "ball.demo", env="game:ball", episodes=20, seed=1))


def record_pendulum_expert(folder: Path) -> float:
    run = tiltyard.train(EXAMPLES / "pendulum.yaml", results_dir=folder, run_id="expert", seed=1)
    model, recording = run.behaviors["Pendulum-v1"].model, folder / "pendulum.demo"
    return fmean(tiltyard.record(model, recording, env="gym:Pendulum-v1", episodes=50, seed=1))


TRAINING, MODEL = "Best summary in training", "Mean return of the model"
SHARE = "Return, from random (0) to expert (1)"

EXPERIMENTS = (
    Experiment("ppo-ball-training", "ball", TRAINING, best_summary, at_least=90),
    Experiment("ppo-ball", "ball", MODEL, on_ball, 90, Control({}, 10, "Random", random_return)),
    Experiment("ppo-cartpole-training", "cartpole", TRAINING, best_summary, at_least=475),
    Experiment("ppo-cartpole", "cartpole", MODEL, on_gymnasium, at_least=475),
    Experiment("sac-ball-training", "ball_sac", TRAINING, best_summary, at_least=90),
    Experiment("sac-ball", "ball_sac", MODEL, on_ball, at_least=90),
    Experiment(
        "sac-pendulum",
        "pendulum",
        f"{MODEL}, deterministic",
        partial(on_gymnasium, deterministic=True),
        at_least=-200,
    ),
    Experiment(
        "sac-blackjack",
        "blackjack",
        MODEL,
        partial(mean_return, episodes=10_000),
        at_least=-0.1,
        control=Control({}, -0.3, "Random", partial(random_return, episodes=10_000)),
    ),
    Experiment(
        "sac-robot",
        "../tests/envs/robot",
        MODEL,
        mean_return,
        0.8,
        Control({}, 0.5, "Random", random_return),
    ),
    Experiment(
        "pixels", "grid", MODEL, mean_return, 0.85, Control({}, 0.15, "Goal hidden", blinded_return)
    ),
    Experiment(
        "memory",
        "corridor",
        MODEL,
        mean_return,
        0.9,
        Control({"network_settings.memory": None}, 0.15, "No memory"),
    ),
    Experiment(
        "attention",
        "entities",
        MODEL,
        mean_return,
        0.9,
        Control({}, 0.7, "Colour hidden", blinded_return),
    ),
    Experiment(
        "pettingzoo",
        "simple_spread",
        MODEL,
        mean_return,
        -22,
        Control({}, -25, "Random", random_return),
    ),
    Experiment(
        "poca",
        "rescue_poca",
        "Mean return, of 0.63",
        mean_return,
        at_least=0.55,
        control=Control({"trainer_type": "ppo"}, below=0.3, label="PPO"),
    ),
    Experiment(
        "self-play-random",
        "duel_self_play",
        "Wins against a random player",
        wins_against_random,
        at_least=0.8,
    ),
    Experiment(
        "self-play-early",
        "duel_self_play",
        "Wins against the run's first tenth",
        wins_against_early_selves,
        at_least=0.8,
    ),
    *(
        Experiment(
            name,
            f"maze_{name}",
            "Escapes at full difficulty",
            mean_return,
            at_least=0.9,
            control=Control({feature: None}, below=0.1, label="Plain PPO"),
        )
        for name, feature in (
            ("curiosity", "reward_signals.curiosity"),
            ("rnd", "reward_signals.rnd"),
            ("curriculum", "environment_parameters"),
        )
    ),
    # Episodes of fixed length: in a game of survival, any positive reward would pass for imitation.
    Experiment(
        "gail",
        "pendulum_gail",
        SHARE,
        mean_return,
        at_least=0.8,
        control=Control({"reward_signals.gail.strength": 0}, below=0.4, label="Strength 0"),
        expert=record_pendulum_expert,
    ),
    Experiment(
        "cloning",
        "ball_cloning",
        SHARE,
        mean_return,
        at_least=0.8,
        control=Control({"behavioral_cloning.strength": 0}, below=0.4, label="Strength 0"),
        expert=record_ball_expert,
    ),
)
