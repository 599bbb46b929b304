"""Taking the measurements that `auto`'s rules need, for either of its learners."""

from tiltyard.experience.messages import PlayedSteps
from tiltyard.learners.auto.meters import EpisodeLength
from tiltyard.learners.auto.novelty import Novelty
from tiltyard.learners.auto.rules import Measurements, Plan, plan_for
from tiltyard.learners.learner import Learner
from tiltyard.learners.types import Stateful


class Planner:
    def __init__(self, learner: Learner, novelty: Novelty) -> None:
        self._learner, self._novelty, self.length = learner, novelty, EpisodeLength()
        self._agents = learner.resources.agents

    def parts(self) -> dict[str, Stateful]:
        return {"length": self.length, "novelty": self._novelty}

    def on_steps(self, played: PlayedSteps) -> None:
        self.length.on_steps(played)
        self._novelty.on_steps(played)
        self._agents = max(self._agents, len(played.steps) - played.steps.ended)

    def plan(self, step: int) -> Plan:
        learner, length = self._learner, self.length
        anneal = learner.resources.anneal(step)
        measured = Measurements(
            step, anneal, length.typical, length.can_end, self._agents, self._novelty.weight
        )
        return plan_for(learner.settings, learner.actor.spec.actions, measured)
