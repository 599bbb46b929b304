"""Results folders with chosen contents, written through TensorBoard's own record writer."""

import json

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter

from tiltyard.runs import files
from tiltyard.runs.naming import file_name
from tiltyard.runs.reporting.statistics import REWARD
from tiltyard.runs.steering.state import State


def write_session(file, started, summaries, resumed_at=None):
    """`summaries` are (seconds since `started`, step, {tag: value})."""
    events = [Event(wall_time=started, file_version="brain.Event:2")]
    if resumed_at:
        restart = SessionLog(status=SessionLog.START)
        events.append(Event(wall_time=started, step=resumed_at + 1, session_log=restart))
    for seconds, step, values in summaries:
        events.append(Event(wall_time=started + seconds, step=step))
        for tag, value in values.items():
            events[-1].summary.value.add(tag=tag, simple_value=value)
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("ab") as stream:
        for event in events:
            RecordWriter(stream).write(event.SerializeToString())
    return file


def write_run(folder, rewards=(1, 2, 3), *, behavior="Ball", also=None, own=None, **sections):
    """A summary every 1,000 steps and 10 seconds. `own` are the behavior's settings."""
    summaries = [(10 * n, 1000 * n, {REWARD: x} | (also or {})) for n, x in enumerate(rewards, 1)]
    write_session(folder / file_name(behavior) / "events.out.tfevents.1.tiltyard.1", 1, summaries)
    settings = {"behaviors": {behavior: {"trainer_type": "ppo"} | (own or {})}} | sections
    (folder / "configuration.yaml").write_text(json.dumps(settings))
    stages = {"waiting for the game": 6, "acting": 1, "recording": 0.5, "learning": 1.5}
    timers = {
        "metadata": {"tiltyard_version": "0.1.0"},
        "total": 10,
        "children": {stage: {"total": seconds} for stage, seconds in stages.items()},
    }
    (folder / "run_logs").mkdir(exist_ok=True)
    (folder / "run_logs/timers.json").write_text(json.dumps(timers))
    return folder


def write_state(run, state="finished", **fields):
    written = State(state=state, **fields).model_dump_json()
    files.write(run / "run_logs/state.json", written, durable=False)
    return run


def write_models(run, last, best=None, *, behavior="Ball", state="finished", **others):
    """The final model is from step 3000 and scored `last`. `best` is its entry in the status."""
    saved = {"steps": 3000, "reward": last, "creation_time": 1}
    entry = {"checkpoints": [saved], "best": best}
    entry |= {"final_checkpoint": saved} if state == "finished" else {}
    files.write_json(run / "run_logs/training_status.json", {behavior: entry} | others)
    for name in (behavior, f"{behavior}-best", f"{behavior}/{behavior}-3000"):
        files.write(run / f"{name}.onnx", f"{run} {name}", durable=False)
    return write_state(run, state, behaviors={behavior: {"steps": 3000, "score": last}})


def write_seeds(*runs):
    """The record that --num-runs keeps of its runs."""
    state = State(state="finished", runs=[each.name for each in runs])
    files.write(runs[0] / "run_logs/seeds/state.json", state.model_dump_json(), durable=False)


def trial(run_id, score, parameters, **rest):
    empty = {"error": None, "reruns": [], "rerun_mean": None, "rerun_interval": None}
    given = {"run_id": run_id, "score": score, "parameters": parameters}
    return given | {"state": "complete", "seconds": 30} | empty | rest


def search_data(parameters, trials, **objective):
    return {
        "format": 1,
        "run_id": "tune",
        "method": "random",
        "objective": {"measure": "auto", "stat": None, "episodes": 100, "minimize": False}
        | objective,
        "parameters": parameters,
        "winner": trials[0]["run_id"] if trials else None,
        "trials": trials,
    }


def write_search(results, parameters, trials, **objective):
    file = results / "tune_search/search.json"
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps(search_data(parameters, trials, **objective)))
    return file
