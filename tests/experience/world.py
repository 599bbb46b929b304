"""A crowd whose observations say who, which episode and which step they are."""

import numpy as np
from hypothesis import strategies as st

from tiltyard.envs.environment import Steps
from tiltyard.experience.store import Layout, StoredActions
from tiltyard.experience.table import NO_ROW
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

STACK = 3
FRAMES = SensorSpec("frames", (STACK, 16, 16), "uint8", stack=STACK)
SPEC = BehaviorSpec((SensorSpec("identity", (3,)), FRAMES), ActionSpec(1))
LAYOUT = Layout(SPEC, memory_size=1)
EVENTS = ["act", "act", "act", "act", "wait", "end", "end and restart", "truncate", "vanish"]
# What each of four agents does at each tick.
scripts = st.lists(st.tuples(*[st.sampled_from(EVENTS)] * 4), min_size=20, max_size=80)


def picture(agent, episode, time):
    frames = np.zeros(FRAMES.shape, np.uint8)
    for position, moment in enumerate(range(time - STACK + 1, time + 1)):
        if moment >= 0:
            frames[position, 0, :4] = 1, agent, episode % 256, moment % 256
    return frames


def code(identity):
    """A number that differs between any two rows. It is each row's reward, action and memory."""
    return np.asarray(identity, np.float32) @ np.array([1, 4, 1024], np.float32)


class World:
    def __init__(self, buffer):
        self.buffer = buffer
        self.taken = set()  # (agent, episode, time) of every step that has its successor
        self.terminal = set()
        self._episodes = dict.fromkeys(range(4), -1)
        self._living = {}  # agent: (time, row)

    def tick(self, events):
        ended, waiting = [], []  # (identity, previous row)
        for agent, event in enumerate(events):
            if event == "vanish" and agent in self._living:
                rows = np.array([self._living.pop(agent)[1]])
                self.buffer.add(self.buffer.experience.cut(rows), 0)
            if event in ("end", "end and restart", "truncate"):
                ended.append(self._report(agent))
                if event != "truncate":
                    self.terminal.add(ended[-1][0])
            if event in ("act", "end and restart"):
                waiting.append(self._report(agent))
        if ended or waiting:
            self._append(len(ended), *zip(*ended, *waiting, strict=True))

    def check(self, now, then):
        """Assert that `then` holds the successors of `now`, and return who and when `now` is."""
        identity, following = now.observations[0].numpy(), then.observations[0].numpy()
        assert (following - identity == [0, 0, 1]).all()
        assert (now.continuous[:, 0].numpy() == code(identity)).all()
        assert (now.memory[:, 0].numpy() == code(identity)).all()
        assert (then.reward.numpy() == code(following)).all()
        for rows in (now, then):
            for who, frames in zip(*(each.numpy() for each in rows.observations), strict=True):
                assert frames.tobytes() == picture(*who.astype(int)).tobytes()
        terminal = [tuple(each) in self.terminal for each in following.astype(int).tolist()]
        assert then.terminated.tolist() == terminal
        return [tuple(each) for each in identity.astype(int).tolist()]

    def _report(self, agent):
        time, row = self._living.pop(agent, (-1, NO_ROW))
        self._episodes[agent] += row == NO_ROW
        if row != NO_ROW:
            self.taken.add((agent, self._episodes[agent], time))
        return (agent, self._episodes[agent], time + 1), row

    def _append(self, ended, identities, previous):
        identity, previous = np.array(identities, np.float32), np.array(previous)
        pictures = np.stack([picture(*each) for each in identities])
        terminated = np.array([each in self.terminal for each in identities])
        codes = code(identity)
        steps = Steps(ended, identity[:, 0].astype(int), (identity, pictures), codes, terminated)
        answer = StoredActions(codes[ended:, None], None, None)
        self.buffer.make_room(len(steps))
        rows, closed = self.buffer.experience.append(previous, steps, codes[:, None], answer)
        self.buffer.add(closed, np.count_nonzero(previous))
        for (agent, _, time), row in zip(identities[ended:], rows[ended:].tolist(), strict=True):
            self._living[agent] = time, row
