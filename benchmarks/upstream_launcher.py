"""Runs Unity's mlagents-learn, listening on loopback instead of on every interface.

For upstream's own Python. Nothing else about the trainer is changed. If BENCHMARK_WORK names a
file, its gradient steps and parameters are written there at the end.
"""

import os
from contextlib import nullcontext
from pathlib import Path

import grpc
from harness.work import counting_adam

create_server = grpc.server


def create_loopback_server(*args, **kwargs):
    server = create_server(*args, **kwargs)
    listen = server.add_insecure_port
    server.add_insecure_port = lambda address: listen("127.0.0.1:" + address.rpartition(":")[2])
    return server


# Outside the guard below: the servers live in workers, which import this file again when spawned.
grpc.server = create_loopback_server

if __name__ == "__main__":
    from mlagents.trainers.learn import main

    work = os.environ.get("BENCHMARK_WORK")
    with counting_adam(Path(work)) if work else nullcontext():
        main()
