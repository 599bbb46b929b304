"""Two paddles and a ball."""

import numpy as np

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import Agents, Game, Observations, Parameters, StepResult
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

# The court is 2 wide, with its walls at -1 and 1.
CROSSING = 6  # decisions that the ball takes from one end to the other
REACH = 0.2  # from a paddle's centre to its tip
MOVES = np.array((0, -0.2, 0.2))
SERVE_DRIFT = 0.1  # the most sideways speed, per decision, of a serve
TIP_DRIFT = 0.3  # and of a ball struck with the tip
SIDES = np.array((1, -1))  # turns what team 0 sees or earns into each team's own


class Duel(Game):
    """Each team has a paddle at one end of a court, and both see the court from their own end.

    The ball bounces off the walls, and leaves a paddle at a sharper angle the further off-centre
    it is struck. Missing it costs 1 and earns the other team 1. A rally that lasts until the time
    limit is a draw.
    """

    behavior = "Duel"
    spec = BehaviorSpec((SensorSpec("court", (6,)),), ActionSpec(branches=(len(MOVES),)))
    teams = (0, 1)
    time_limit = 200

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        super().__init__(agents, rng)
        arenas = agents // 2
        self._paddles = np.zeros((arenas, 2))
        self._ball, self._drift = np.zeros((2, arenas))
        self._receiver = np.zeros(arenas, np.intp)  # the team that the ball is heading for
        self._flight = np.zeros(arenas, np.intp)  # decisions until it arrives

    def start(self, who: Agents, parameters: Parameters) -> None:
        arenas = who[::2] // 2
        self._paddles[arenas] = 0
        self._ball[arenas] = self.rng.uniform(-1, 1, len(arenas))
        self._drift[arenas] = self.rng.uniform(-SERVE_DRIFT, SERVE_DRIFT, len(arenas))
        self._receiver[arenas] = self.rng.integers(2, size=len(arenas))
        self._flight[arenas] = CROSSING

    def step(self, actions: Actions) -> StepResult:
        self._paddles += MOVES[actions.discrete.reshape(-1, 2)]
        self._paddles.clip(-1, 1, out=self._paddles)
        self._ball += self._drift
        overshoot = self._ball - self._ball.clip(-1, 1)
        self._ball -= 2 * overshoot
        self._drift[overshoot != 0] *= -1
        self._flight -= 1

        offset = self._ball - np.choose(self._receiver, self._paddles.T)
        missed = (self._flight == 0) & (np.abs(offset) > REACH)
        struck = (self._flight == 0) & ~missed
        self._drift[struck] = TIP_DRIFT * offset[struck] / REACH
        self._receiver[struck] ^= 1
        self._flight[struck] = CROSSING
        reward = np.outer(missed * -SIDES[self._receiver], SIDES)
        return reward.astype(np.float32).ravel(), missed.repeat(2)

    def observe(self) -> Observations:
        """Its paddle, the other, and the ball's offset, drift, direction and time to arrive."""
        incoming = np.outer(SIDES[self._receiver], SIDES)
        seen = np.empty((*self._paddles.shape, 6), np.float32)
        seen[..., 0] = self._paddles
        seen[..., 1] = self._paddles[:, ::-1]
        seen[..., 2] = self._ball[:, None] - self._paddles
        seen[..., 3] = self._drift[:, None] / TIP_DRIFT
        seen[..., 4] = incoming
        seen[..., 5] = self._flight[:, None] / CROSSING
        return (seen.reshape(self.agents, -1),)
