"""Someone must stay behind to launch the lifeboat."""

import numpy as np

from tiltyard.envs.environment import Actions
from tiltyard.envs.games.game import Agents, Game, Observations, Parameters, Rewards, StepResult
from tiltyard.specs import ActionSpec, BehaviorSpec, SensorSpec

CREW = 3
WINCH, BOAT = 0, 6  # the two ends of the deck
LOWERING = 4  # decisions from the winch's release until the boat leaves
STAYING_COST = 0.1
PRIZE = 0.5  # to the group, for each member aboard
MOVES = np.array((0, -1, 1))
MATES = np.array(((1, 2), (0, 2), (0, 1)))


class Rescue(Game):
    """A crew of three walks a deck, with a winch at one end and a lifeboat at the other.

    Whoever reaches the winch releases the boat, pays 0.1 and leaves the game. Four decisions later
    the group earns 0.5 for each member aboard, which only those still playing hear of. At best
    that is 1, for a mean return of 0.63. For each member alone, waiting always beats volunteering.
    """

    behavior = "Rescue"
    spec = BehaviorSpec((SensorSpec("deck", (5,)),), ActionSpec(branches=(len(MOVES),)))
    teams = (0,) * CREW
    time_limit = 20

    def __init__(self, agents: int, rng: np.random.Generator) -> None:
        super().__init__(agents, rng)
        self._place = np.zeros((agents // CREW, CREW), np.intp)
        self._lowered = np.zeros(agents // CREW, np.intp)  # decisions since the release

    def start(self, who: Agents, parameters: Parameters) -> None:
        arenas = who[::CREW] // CREW
        cells = WINCH + 1 + self.rng.random((len(arenas), BOAT - WINCH - 1)).argsort()
        self._place[arenas] = cells[:, :CREW]
        self._lowered[arenas] = 0

    def step(self, actions: Actions) -> StepResult:
        gone = self._place == WINCH
        self._lowered += gone.any(axis=1)
        self._place += MOVES[actions.discrete.reshape(-1, CREW)]
        np.minimum(self._place, BOAT, out=self._place)
        stays = (self._place == WINCH) & ~gone
        over = stays | (self._lowered == LOWERING)[:, None]
        return np.where(stays, -STAYING_COST, 0).astype(np.float32).ravel(), over.ravel()

    def group_reward(self) -> Rewards:
        saved = (self._place == BOAT).sum(axis=1) * (self._lowered == LOWERING)
        return np.repeat(PRIZE * saved, CREW).astype(np.float32)

    def observe(self) -> Observations:
        """Its place, its mates' offsets in order, and whether and how far the boat is lowered."""
        seen = np.empty((*self._place.shape, 5), np.float32)
        seen[..., 0] = 2 * self._place / BOAT - 1
        seen[..., 1:3] = (np.sort(self._place[:, MATES]) - self._place[..., None]) / 2
        seen[..., 3] = (self._place == WINCH).any(axis=1, keepdims=True)
        seen[..., 4] = self._lowered[:, None] / LOWERING
        return (seen.reshape(self.agents, -1),)
