"""Runs Unity's mlagents-learn, listening on loopback instead of on every interface.

For upstream's own Python. Nothing else about the trainer is changed. If BENCHMARK_WORK names a
file, its gradient steps and parameters are written there at the end. If BENCHMARK_RACE is set, it
hands its models to a judge.
"""

import os
from contextlib import nullcontext
from pathlib import Path

import grpc
from harness.auto import stopwatch
from harness.work import counting_adam

create_server = grpc.server


def create_loopback_server(*args, **kwargs):
    server = create_server(*args, **kwargs)
    listen = server.add_insecure_port
    server.add_insecure_port = lambda address: listen("127.0.0.1:" + address.rpartition(":")[2])
    return server


def add_stopwatch():
    """It is consulted after every step of the game, with any update that followed."""
    from mlagents.trainers.trainer_controller import TrainerController

    watch, advance = stopwatch.Stopwatch.from_environment(), TrainerController.advance

    def advance_and_hand_in(self, env_manager):
        steps = advance(self, env_manager)
        ((behavior, trainer),) = self.trainers.items()

        def export(path):
            trainer.model_saver.export(str(path.with_suffix("")), behavior)

        if watch.is_due(trainer.get_step):
            watch.hand_in(trainer.get_step, export)
        if watch.is_over:
            raise KeyboardInterrupt
        return steps

    TrainerController.advance = advance_and_hand_in


# Outside the guard below: the servers live in workers, which import this file again when spawned.
grpc.server = create_loopback_server

if __name__ == "__main__":
    from mlagents.trainers.learn import main

    if stopwatch.VARIABLE in os.environ:
        add_stopwatch()
    work = os.environ.get("BENCHMARK_WORK")
    with counting_adam(Path(work)) if work else nullcontext():
        main()
