"""Tiltyard's player, with a clock. It ends the run itself, so every trainer plays as many steps."""

import argparse
import math
from collections.abc import Mapping
from pathlib import Path

from tiltyard.config.sections.parameters import Sampler
from tiltyard.envs.environment import Actions, Environment, GameClosed, Tick
from tiltyard.envs.local import open_local
from tiltyard.envs.unity.player.serving import serve

from .clock import Clock
from .returns import RecentReturns
from .stand_ins import STAND_INS, open_stand_in
from .suite import scenes


class Refereed:
    """A built-in game that closes after `steps`, or once its recent returns average `goal`."""

    def __init__(
        self, game: Environment, clock: Clock, steps: int, goal: float = math.inf, episodes: int = 0
    ) -> None:
        self.specs = game.specs
        self._game, self._clock, self._steps = game, clock, steps
        self._goal, self._episodes = goal, episodes
        self._returns: RecentReturns | None = None

    def set_parameters(self, parameters: Mapping[str, Sampler]) -> None:
        self._game.set_parameters(parameters)

    def reset(self) -> None:
        self._game.reset()
        if self._returns:
            self._returns.drop_open_episodes()

    def receive(self) -> Tick:
        tick = self._game.receive()
        if self._episodes:
            (steps,) = tick.steps.values()
            self._returns = self._returns or RecentReturns(len(steps), self._episodes)
            self._returns.add(steps)
            if steps.ended and self._returns.mean >= self._goal:
                self._clock.reached_goal = True
                raise GameClosed
        return tick

    def send(self, actions: Mapping[str, Actions]) -> None:
        self._clock.count(sum(len(each.discrete) for each in actions.values()))
        if self._clock.steps >= self._steps:
            raise GameClosed
        self._game.send(actions)

    def close(self) -> None:
        self._game.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("game")
    add("options", nargs="*")
    add("--folder", type=Path, required=True)
    add("--steps", type=int, required=True)
    add("--warm-up", type=int, default=0)
    add("--step-delay", type=float, default=0.0)
    add("--goal", type=float, default=math.inf)
    add("--episodes", type=int, default=0)
    add("--mlagents-port", type=int, required=True)
    add("-logFile", help="ignored")
    args = parser.parse_args()
    clock = Clock(args.warm_up)
    scenes.register()

    def open_game(seed: int, areas: int) -> Environment:
        if args.game in STAND_INS:
            game = open_stand_in(args.game, areas, seed)
        else:
            game = open_local(args.game, args.options, copies=areas, seed=seed)
        return Refereed(game, clock, args.steps, args.goal, args.episodes)

    serve(open_game, port=args.mlagents_port, step_delay=args.step_delay)
    clock.save(args.folder)


if __name__ == "__main__":
    main()
