"""Stands in for a build in which one agent walks along a line, and something happens at 1.5."""

import argparse
import os
import time
from pathlib import Path

from tests.envs.unity.scripted import READY, actions_in, agent, dial, floats, hello, step
from tiltyard.envs.unity.protocol import schema

EXCEPTION = """NullReferenceException: Object reference not set to an instance of an object
  at Door.Open () [0x00000] in <4f2a>:0

"""


def play(port, log, event):
    call = dial(port).unary_unary(schema.METHOD_PATH)
    call(hello(), wait_for_ready=True)
    call(READY)
    x = 0.0
    while actions := actions_in(
        schema.UnityMessage.FromString(call(step([agent(0, floats([x]))])))
    ):
        (moves,) = actions.values()
        if (x := x + moves[0][0][0]) > 1.5:
            x = 0.0
            if event == "crash":
                os._exit(9)
            if event == "hang":
                time.sleep(100)
            with log.open("a", encoding="utf-8") as file:
                file.write(EXCEPTION)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--mlagents-port", type=int)
    parser.add_argument("-logFile", type=Path)
    parser.add_argument("--event")
    options = parser.parse_known_args()[0]
    play(options.mlagents_port, options.logFile, options.event)
