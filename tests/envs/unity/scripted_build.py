"""Stands in for a build. `--plan A B` says what players 0 and 1 do, and `A,C` does C on a restart.

Its log holds one JSON object to a line: arguments and process ids, then what it was told.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import grpc

from tests.envs.unity.scripted import QUIT, READY, agent, dial, floats, hello, step
from tiltyard.envs.unity.protocol import schema


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--mlagents-port", type=int)
    parser.add_argument("-logFile", type=Path)
    parser.add_argument("--plan", nargs="+")
    options, _ = parser.parse_known_args()
    log = options.logFile
    plans = options.plan[int(log.stem.removeprefix("Player-"))].split(",")
    plan = plans[-1] if log.with_stem(f"{log.stem}-prev").exists() else plans[0]

    def write(**entry):
        with log.open("a", encoding="utf-8") as file:
            print(json.dumps(entry), file=file)

    sleeper = [sys.executable, "-S", "-c", "import time; time.sleep(100)"]
    children = [subprocess.Popen(sleeper, start_new_session=new).pid for new in (False, True)]
    children.append(subprocess.Popen(sleeper, env=None if os.name == "nt" else {}).pid)
    write(arguments=sys.argv[1:], pids=[os.getpid(), *children])
    if plan == "die":
        write(error="No display")
        sys.exit(7)
    if plan == "absent":
        time.sleep(100)

    exchange = dial(options.mlagents_port).unary_unary(schema.METHOD_PATH)
    greeting, reset = (
        schema.UnityMessage.FromString(exchange(request)).unity_input
        for request in (hello(), READY)
    )
    write(seed=greeting.rl_initialization_input.seed, side=reset.rl_input.side_channel.hex())
    if plan == "idle":
        time.sleep(100)

    stats = b"".join(
        bytes.fromhex("b7f7d8a1c8cef950b78bd3e165a785200d00000001000000") + payload
        for payload in (b"a\0\0\0\0\0\0\0\0", b"r\0\0\0\0\1\0\0\0")  # an average, a most recent
    )
    records = [agent(0, group_id=1), agent(1)] if plan != "odd" else [{"id": 0}]
    while schema.UnityMessage.FromString(
        exchange(step(records, side_channel=stats))
    ).unity_input.ByteSize():
        if plan == "crash":
            os._exit(9)
        if plan == "oversized":
            with suppress(grpc.RpcError):
                exchange(step([agent(0, floats(range(10_000)))]))
            return  # as Unity does, with the exit code 0
        if plan == "hang":
            time.sleep(100)
        if plan in ("quit", "garbage"):
            exchange(QUIT if plan == "quit" else b"\xff\xff\xff")
            return
    write(dismissed=True)


if __name__ == "__main__":
    main()
