"""The `Environment` over workers. It gives the steps that the copies would in one process."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from operator import methodcaller
from typing import Any

import numpy as np

from tiltyard.config.sections.parameters import Sampler
from tiltyard.config.sections.settings import EnvSettings
from tiltyard.envs.environment import PLAYER_SHIFT, Actions, Steps, Tick, merge_ticks, split_actions
from tiltyard.envs.restarts import RESTART_STRIDE, Restarts
from tiltyard.envs.workers.process import Worker, WorkerLost
from tiltyard.envs.workers.worker import Reply
from tiltyard.errors import GameError, TiltyardError
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)


class WorkerEnvironment:
    def __init__(self, settings: EnvSettings, workers: int, seed: int) -> None:
        self._settings, self._copies = settings, settings.num_envs * settings.num_areas
        self._shares = np.array_split(np.arange(self._copies), min(workers, self._copies))
        self._seed, self._restarts = seed, Restarts(settings)
        self._parameters: dict[str, Sampler] = {}
        self._unsent: dict[str, Sampler] = {}
        self._ticks: list[Tick] = []  # the last of each worker
        self._logged: set[str] = set()
        self.specs: Mapping[str, BehaviorSpec] = {}
        self._workers: list[Worker] = []
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._workers.extend(self._start(index) for index in range(len(self._shares)))
            on_failure.pop_all()

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._parameters |= parameters
        self._unsent |= parameters

    def reset(self) -> None:
        if any(each.owes_reply for each in self._workers):
            self.receive()
        for worker in self._workers:
            worker.request(self._unsent, None)
        self._unsent = {}

    def receive(self) -> Tick:
        lost: list[int] = []
        self._ticks = [self._tick(index, lost) for index in range(len(self._workers))]
        return replace(merge_ticks([*map(with_own_ids, self._ticks, count())]), lost_players=lost)

    def send(self, actions: Mapping[str, Actions]) -> None:
        for worker, own in zip(self._workers, split_actions(actions, self._ticks), strict=True):
            worker.request(self._unsent, own)
        self._unsent = {}

    def action_space(self, behavior: str) -> Any:
        return self._ask(0, "action_space", behavior)

    def observations(self, behavior: str, agents: Sequence[int]) -> Sequence[Any]:
        seen: dict[int, Any] = {}
        for index in {agent >> PLAYER_SHIFT for agent in agents}:
            own = [agent for agent in agents if agent >> PLAYER_SHIFT == index]
            there = [agent - (index << PLAYER_SHIFT) for agent in own]
            seen.update(zip(own, self._ask(index, "observations", behavior, there), strict=True))
        return [seen[agent] for agent in agents]

    def seed_episodes(self, seed: int) -> None:
        for index in range(len(self._workers)):
            self._ask(index, "seed_episodes", seed * len(self._workers) + index)

    def close(self) -> None:
        workers, self._workers = self._workers, []
        with ExitStack() as cleanup:  # runs every step, even after a second Ctrl-C
            for worker in workers:
                cleanup.callback(worker.close)
                worker.ask_to_quit()

    def _ask(self, index: int, method: str, *arguments: Any) -> Any:
        try:
            answer = self._workers[index].ask(methodcaller(method, *arguments))
        except WorkerLost as loss:
            raise GameError(f"Worker {index} of the game failed: it {loss}.") from loss
        if isinstance(answer, Reply) and isinstance(answer.tick, TiltyardError):
            raise answer.tick
        return answer

    def _start(self, index: int) -> Worker:
        env, share = self._settings, self._shares[index]
        seed = (self._seed + self._restarts.count(index) * RESTART_STRIDE) % 2**31
        game = {"name": env.env_path, "options": env.env_args or (), "seed": seed}
        part = {"copies": len(share), "among": (int(share[0]), self._copies)}
        return Worker({**game, **part}, env.timeout_wait)

    def _tick(self, index: int, lost: list[int]) -> Tick:
        try:
            tick, specs, log = self._workers[index].reply()
        except WorkerLost as loss:
            self._restart(index, loss)
            lost.append(index)
            return self._tick(index, lost)
        for level, text in log:
            if text not in self._logged:  # every worker has the same to say
                self._logged.add(text)
                logger.log(level, "%s", text)
        if isinstance(tick, TiltyardError):
            raise tick
        self.specs = self.specs or specs or {}
        return tick

    def _restart(self, index: int, loss: WorkerLost) -> None:
        failure = f"Worker {index} of the game failed: it {loss}."
        self._restarts.require(index, failure, "--env-workers", has_worked=bool(self._ticks))
        self._workers[index].close()
        self._workers[index] = self._start(index)
        self._workers[index].request(self._parameters, None)


def with_own_ids(tick: Tick, worker: int) -> Tick:
    def renumbered(steps: Steps) -> Steps:
        base, groups = worker << PLAYER_SHIFT, steps.group_id
        groups = None if groups is None else np.where(groups, groups + base, 0)
        return replace(steps, agent_id=steps.agent_id + base, group_id=groups)

    return (
        replace(tick, steps={k: renumbered(x) for k, x in tick.steps.items()}) if worker else tick
    )
