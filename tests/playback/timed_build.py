"""Stands in for a build whose physics fails at speed: above time scale 10, rewards are 1 lower.

Each of its 20 agents has the ball game's shape, and every step ends its episode.
"""

import argparse
import struct

import numpy as np

from tests.envs.unity.scripted import READY, agent, dial, floats, hello, step
from tiltyard.envs.unity.protocol import channel_messages as frames
from tiltyard.envs.unity.protocol import schema


def play(port):
    with dial(port) as channel:
        call = channel.unary_unary(schema.METHOD_PATH)

        def exchange(request):
            reply = call(request, wait_for_ready=True, timeout=60)
            return schema.UnityMessage.FromString(reply).unity_input

        seed = exchange(hello()).rl_initialization_input.seed
        (time_scale,) = (
            struct.unpack("<if", payload)[1]
            for name, payload in frames.split_frames(exchange(READY).rl_input.side_channel)
            if name == frames.ENGINE and payload[0] == 2
        )
        random, seen = np.random.default_rng([seed, int(time_scale)]), floats(np.zeros(8))
        records = starts = [agent(each, seen) for each in range(20)]
        while exchange(step(records)).ByteSize():
            rewards = random.normal(-(time_scale > 10), 1, len(starts))
            ends = [agent(id, seen, done=True, reward=each) for id, each in enumerate(rewards)]
            records = ends + starts


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--mlagents-port", type=int)
    print("A line from the game")
    play(parser.parse_known_args()[0].mlagents_port)
