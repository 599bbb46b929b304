"""`auto` with no settings against tuned peers, by the clock."""

import hashlib
import json
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from statistics import median

from tiltyard.acting.frozen import FrozenPolicy

from ..reports import Report, spread, verdict
from ..runs import Trainer, peer, turns
from ..scoring import DeterministicPolicy
from ..workload import Workload, load_workloads
from . import judge, store
from .judge import Entrant, Finish, PickledPolicy
from .training import auto_config

SEEDS = 3
ZOO_RACER = [sys.executable, "-m", "harness.auto.zoo_racer"]
CLOCKS: dict[str, Callable[[Finish], float]] = {
    "first decision": lambda finish: finish.seconds,
    "launch": lambda finish: finish.startup + finish.seconds,
}
AUTO = peer("Tiltyard", [sys.executable, "-m", "harness.auto.tiltyard_racer", "train"])


@dataclass(frozen=True)
class Race:
    title: str
    rivals: dict[str, Workload]  # on one game. The better counts
    target: float  # times sooner
    first: float  # seconds until a side's first model is judged
    patience: float = math.inf  # times `auto`'s longest run, after which a rival gives up

    @property
    def workload(self) -> Workload:
        """For `auto`, with as many steps as any rival."""
        longest = max(self.rivals.values(), key=lambda each: each.steps)
        return replace(longest, config=auto_config())


def _ball(step_delay: float, *kinds: str) -> dict[str, Workload]:
    examples = load_workloads("learning")
    return {
        kind.upper(): replace(examples[f"ball-{kind}"], episodes=100, step_delay=step_delay)
        for kind in kinds
    }


def _zoo(name: str, patience: float = math.inf) -> Race:
    workload = load_workloads("zoo")[name]
    return Race(workload.title, {"PPO": workload}, workload.target, first=2, patience=patience)


def _fast_peers(game: str, *kinds: str) -> Race:
    workloads = load_workloads("peers")
    rivals = {kind.upper(): workloads[f"{game}-{kind}"] for kind in kinds}
    return Race(rivals["PPO"].title, rivals, target=2, first=0.5, patience=8)


PEER_RACES = {
    "cartpole-race": _fast_peers("cartpole", "ppo"),
    "pendulum-race": _fast_peers("pendulum", "ppo", "sac"),
    "invertedpendulum-race": _fast_peers("invertedpendulum", "ppo", "appo"),
}
RACES = {
    "ball-race": Race("Ball", _ball(0, "ppo"), target=20, first=0.1),
    "slow-ball-race": Race("Ball, slowed", _ball(12 / 1_000, "ppo", "sac"), target=5, first=0.5),
    "lunarlander-race": _zoo("lunarlander"),
    "halfcheetah-race": _zoo("halfcheetah", patience=3.5),
    **PEER_RACES,
}


def check(
    name: str, trainers: Mapping[str, Trainer], seeds: int, scale: float, report: Report
) -> None:
    """One run at a time, since the clock decides. `trainers` has one for each rival."""
    race = RACES[name]
    # The Zoo's published returns are those of deterministic play.
    is_zoo = race.workload.is_gymnasium
    ours, theirs = (DeterministicPolicy, PickledPolicy) if is_zoo else (FrozenPolicy, FrozenPolicy)
    entrants = {"auto": Entrant("auto", AUTO, race.workload.scaled(scale), ours)}
    for kind, workload in race.rivals.items():
        rival = trainers[kind]
        entrants[kind] = Entrant(f"{rival.name}, {kind}", rival, workload.scaled(scale), theirs)
    finishes: dict[str, list[Finish]] = {each.name: [] for each in entrants.values()}
    for seed, side in turns(entrants, seeds):
        entrant = entrants[side]
        if side == "auto":
            finish = judge.run(entrant, seed, race.first)
        else:
            most = race.patience * max(map(CLOCKS["launch"], finishes["auto"]))
            finish = _run_once(f"{name}-{side.lower()}-{seed}", entrant, seed, race.first, most)
        finishes[entrant.name].append(finish)
        print(
            f"{name}, seed {seed}, {entrant.name}: {finish.score:,.1f} "
            f"after {finish.steps:,} steps and {finish.seconds:.2f} s",
            file=sys.stderr,
        )
    _add(race, finishes, report)


def times_sooner(
    ours: list[Finish], rivals: list[list[Finish]], clock: Callable[[Finish], float]
) -> float | None:
    """None if either side's median run was stopped, since its time to the goal is unknown."""
    best = min(rivals, key=lambda finishes: median(map(clock, finishes)))
    mine, theirs = median(_times(ours, clock)), median(_times(best, clock))
    return theirs / mine if math.isfinite(mine + theirs) else None


def _times(finishes: list[Finish], clock: Callable[[Finish], float]) -> list[float]:
    return [clock(each) if each.reached_goal else math.inf for each in finishes]


def _run_once(name: str, entrant: Entrant, seed: int, first: float, most: float) -> Finish:
    identity = json.dumps([entrant.name, asdict(replace(entrant.workload, title="", target=0))])
    version = hashlib.sha256(identity.encode()).hexdigest()[:16]
    if kept := store.load(name, version):
        finish = Finish(**kept)
        if finish.reached_goal or finish.seconds >= most or finish.steps >= entrant.workload.steps:
            return finish
    store.save(name, version, asdict(finish := judge.run(entrant, seed, first, most)))
    return finish


def _add(race: Race, finishes: dict[str, list[Finish]], report: Report) -> None:
    ours, rivals = finishes["auto"], {k: runs for k, runs in finishes.items() if k != "auto"}
    for start, clock in CLOCKS.items():
        ratio = times_sooner(ours, list(rivals.values()), clock)
        faults = ["too slow"] if ratio and ratio < race.target else []
        if math.isinf(median(_times(ours, clock))):
            faults.append("goal not reached")
        row = {
            "Race": f"{race.title}, to {race.workload.goal:,g}",
            "From": f"The {start}",
            "Seeds": str(len(ours)),
            "`auto`, s (range)": _describe(ours, clock),
            "Peer, s (range)": "; ".join(f"{k}: {_describe(v, clock)}" for k, v in rivals.items()),
            "Times sooner": f"{ratio:.1f}" if ratio else "",
            "Target": f"{race.target:g}, {verdict(faults)}",
        }
        figures = {"race": race.title, "from": start, "runs": finishes, "ratio": ratio}
        report.add(figures, faults, row)


def _describe(finishes: list[Finish], clock: Callable[[Finish], float]) -> str:
    times = _times(finishes, clock)
    text = spread(times, ",.1f").replace("inf (inf to inf)", "inf").replace("inf", "never")
    if spent := [clock(each) for each in finishes if not each.reached_goal]:
        text += f", giving up after {min(spent):,.1f} or more"
    return text
