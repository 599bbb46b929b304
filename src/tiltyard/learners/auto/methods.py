"""Building the learner that `hyperparameters.method` names."""

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.learners.auto.off_policy import OffPolicy
from tiltyard.learners.auto.on_policy import OnPolicy
from tiltyard.learners.learner import Learner
from tiltyard.learners.types import Resources
from tiltyard.networks.actor import Actor


def build(actor: Actor, settings: BehaviorSettings, resources: Resources) -> Learner:
    learner = OffPolicy if settings.hyperparameters.off_policy else OnPolicy
    return learner(actor, settings, resources)
