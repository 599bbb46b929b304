"""Every report opens with the file to ship, its score, and whether its lead is clear."""

import json
import os
import shutil
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest

import tiltyard
from tests.reports.folders import trial, write_models, write_run, write_search
from tests.reports.test_page import words
from tiltyard.playback.matches.results import (
    MatchResult,
    Pairing,
    Rating,
    Tournament,
    write_tournament,
)
from tiltyard.runs.folder import RunFolder

SELF_PLAY = {"self_play": {}}


def opening(*runs):
    return words(tiltyard.report(*runs)).partition(" Behavior ")[0]


def judged(folder, score, error=0.5, steps=3000, own=None, others=(), **verdict):
    verdict = {"score": score, "episodes": 40} | verdict
    best = {"steps": steps, "score": score, "error": error, "verdict": verdict}
    return write_models(write_run(folder, own=own), 1, best, **dict(others))


def test_the_page_names_what_the_run_itself_named(tmp_path, caplog):
    caplog.set_level("INFO", "tiltyard")
    config = {"default_settings": {"trainer_type": "auto", "objective": {"episodes": 10}}}
    flags = {"env": "gym:CartPole-v1", "results_dir": tmp_path, "run_id": "a", "quiet": True}
    run = tiltyard.train(config, max_steps=1500, seed=1, **flags).folder
    best = json.loads(RunFolder(run).status.read_text())["CartPole-v1"]["best"]
    assert f"It scores {best['verdict']['score']:.3f} over" in caplog.text
    text = opening(run)
    assert "The model to ship a/CartPole-v1.onnx" in text
    assert f"{best['verdict']['score']:.3g}" in text
    tiltyard.train(config, max_steps=1500, resume=True, **flags)  # with nothing left to do
    assert opening(run) == text


@pytest.mark.parametrize(
    ("given", "parts"),
    [
        ({"is_clear": True}, ["a/Ball.onnx", "reward was 9 ± 1 over 40 episodes", "Clear lead"]),
        ({"steps": 2000, "is_clear": False}, ["a/Ball-best.onnx", "step 2,000", "No clear lead"]),
        ({"episodes": 0}, ["9 ± 1 in training", "no rival"]),
        ({"cut_at": 70}, ["9 ± 1 in training", "cut short at 70 ticks"]),
        ({"own": SELF_PLAY}, ["its ELO was 9 "]),
        ({"own": {"objective": {"stat": "Laps", "minimize": True}}}, ["its Laps", "Lower is"]),
    ],
)
def test_one_run(tmp_path, given, parts):
    text = opening(judged(tmp_path / "a", 9, **given))
    assert [part for part in parts if part not in text] == []


@pytest.mark.parametrize(
    ("last", "given", "words"),
    [
        (9, {}, "The model to ship a/Ball.onnx"),  # its best is stale
        (1, {}, "The model to ship a/Ball-best.onnx"),
        (1, {"height": {"lesson_num": 1}}, "The model to ship a/Ball.onnx"),
        (9, {"state": "running"}, "The best model so far a/Ball/Ball-3000.onnx"),
        (1, {"state": "failed"}, "The best model so far a/Ball-best.onnx"),
    ],
)
def test_with_no_verdict_trainings_scores_decide(tmp_path, last, given, words):
    run = write_models(write_run(tmp_path / "a"), last, {"steps": 1000, "score": 5}, **given)
    assert words in opening(run)
    assert "compared by play" in opening(run)


def test_a_run_that_could_not_tell_its_models_apart_ships_its_last(tmp_path):
    run = write_models(write_run(tmp_path / "a"), 4, {"steps": 1000, "score": 5, "error": 1})
    assert "The model to ship a/Ball.onnx" in opening(run)
    assert "tiltyard evaluate a --rank" in opening(run)


def test_a_model_that_is_untrained_or_deleted_is_not_named(tmp_path):
    run = judged(tmp_path / "a", 9, steps=2000)
    (run / "Ball-best.onnx").unlink()
    assert "a/Ball.onnx It was saved at step 3,000, and its reward was 1 in" in opening(run)
    status = json.loads(RunFolder(run).status.read_text())
    RunFolder(run).status.write_text(json.dumps({"Ball": status["Ball"] | {"is_trained": False}}))
    assert ".onnx" not in opening(run)


def test_a_run_of_the_first_release(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "runs/stored/auto-0.1.0/self-play.tar.xz") as tar:
        tar.extractall(tmp_path, filter="data")
    text = opening(tmp_path / "self-play")
    assert "self-play/Duel.onnx It was saved at step 6,006, and its ELO was 1,175" in text


@pytest.mark.parametrize(
    ("before", "own", "parts"),
    [
        (2, None, ["ship after/Ball.onnx", "Clear lead", "before Ball.onnx 3,000 2 ± 1"]),
        (8, None, ["ship after/Ball.onnx", "No clear lead", "may be luck"]),
        (2, {"objective": {"minimize": True}}, ["ship before/Ball.onnx", "Clear lead"]),
        (2, SELF_PLAY, ["Each run’s model", "tiltyard match after before"]),  # noqa: RUF001
    ],
)
def test_two_runs_of_one_config_are_compared(tmp_path, before, own, parts):
    runs = judged(tmp_path / "before", before, own=own), judged(tmp_path / "after", 9, own=own)
    text = opening(*runs)
    assert [part for part in ("before · after", *parts) if part not in text] == []


def test_a_score_from_an_easier_lesson_does_not_win(tmp_path):
    hard = judged(tmp_path / "hard", 2, others={"height": {"lesson_num": 2}})
    assert "different lessons" in opening(judged(tmp_path / "easy", 9), hard)


@pytest.mark.parametrize(("high", "lead"), [(4, "Clear lead"), (7, "No clear lead")])
def test_a_search_ships_its_winner_and_not_its_luckiest_trial(tmp_path, high, lead):
    for name, score in (("tune_0", 5), ("tune_0-0", 7), ("tune_1", 99)):
        judged(tmp_path / name, score)
    reruns = {"reruns": [{"run_id": "tune_0-0", "score": 7}], "rerun_mean": 7}
    first = trial("tune_0", 5, {}, rerun_interval=[6, 8], **reruns)
    second = trial("tune_1", 99, {}, rerun_mean=3, rerun_interval=[2, high])
    text = opening(write_search(tmp_path, {}, [first, second]).parent)
    assert "The model to ship tune_0-0/Ball.onnx" in text
    assert f"{lead} It has the settings of tune_0" in text


def result(first, second, seed=0, interval=(0.7, 0.9)):
    games = {"wins": 8, "losses": 2, "draws": 0, "score": 0.8, "interval": interval}
    pairing = Pairing(player=first, opponent=second, swapped=True, **games)
    ratings = [Rating(player=x, rating=r, interval=(r, r)) for x, r in ((first, 1300), (second, 1))]
    rest = {"cycles": (), "capped": 0, "partial": False, "seed": seed}
    return MatchResult(pairings=(pairing,), ratings=tuple(ratings), **games, **rest)


def hold(runs, models, played, **options):
    files = {name: (file,) for name, file in models.items()}
    kept = Tournament(**vars(result(*models, **options)), played=played, runs=runs, models=files)
    for run in runs:
        write_tournament(RunFolder(run), kept)


@pytest.mark.parametrize(("low", "lead"), [(0.7, "Clear lead"), (0.4, "No clear lead")])
def test_a_tournament_chooses_even_after_its_runs_have_moved(tmp_path, low, lead):
    a, b = (judged(tmp_path / "old" / x, 1300 - ord(x), own=SELF_PLAY) for x in "ab")
    hold((a, b), {"B": b / "Ball-best.onnx", "A": a / "Ball.onnx"}, 2, interval=(low, 0.9))
    text = words(tiltyard.report(shutil.move(tmp_path / "old", tmp_path / "new")))
    assert "The model to ship b/Ball-best.onnx It won the tournament" in text
    assert f"{lead} It took 80% of the points" in text
    assert text.count("Tournament of a, b") == 1


def test_tournaments_bear_their_runs_names_and_old_ones_do_not_choose(tmp_path):
    for seed, name in enumerate("ab"):
        run = judged(tmp_path / name, 1200, own=SELF_PLAY)
        models = {"best": run / "Ball-best.onnx", "last": run / "Ball.onnx"}
        hold((run,), models, played=0.5 + seed, seed=seed)  # their models were saved at 1
    text = words(tiltyard.report(tmp_path))
    assert "Tournament of b “best” has the highest rating" in text
    assert "Earlier tournament of a It is out of date" in text
    assert "The model to ship a/Ball.onnx" in opening(tmp_path / "a")
    assert "The model to ship b/Ball-best.onnx" in opening(tmp_path / "b")


@pytest.mark.parametrize(("written", "title"), [(2, "Tournament"), (0.5, "Earlier tournament")])
def test_a_tournament_of_the_first_release_is_dated_by_its_file(tmp_path, written, title):
    file = RunFolder(judged(tmp_path / "a", 9)).tournament
    file.write_text(json.dumps(asdict(result("best", "random"))))
    os.utime(file, (written, written))
    assert f"{title} of a" in words(tiltyard.report(tmp_path / "a"))
