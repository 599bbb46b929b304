"""Reporting what a run trains, as ML-Agents' analytics events."""

import json
import logging
import platform
from uuid import uuid4

import torch

from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.environment import Environment
from tiltyard.envs.unity.analytics import (
    BehaviorMessage,
    Declaration,
    EnvironmentMessage,
    UnityGame,
    pack,
)
from tiltyard.envs.unity.protocol.schema import COMMUNICATION_VERSION
from tiltyard.errors import RunError
from tiltyard.runs.folder import RunFolder
from tiltyard.runs.reporting.analytics import (
    ActionCounts,
    BehaviorInitialized,
    DimensionInfo,
    EnvironmentInitialized,
    Event,
    Feature,
    ObservationSpec,
    PolicyInitialized,
    RewardSignal,
    append_events,
)
from tiltyard.specs import SensorSpec
from tiltyard.training.monitors.anonymity import anonymous, digest
from tiltyard.training.trainer import Trainer
from tiltyard.version import __version__

logger = logging.getLogger(__name__)

# The dimension properties that Unity's own sensors of each kind declare.
_PROPERTIES = {"vector": (1,), "entities": (4, 1), "image": (1, 2, 2)}


class Analytics:
    """One session: a run from its start, or from being resumed, until it stops."""

    def __init__(self, settings: Settings, run: RunFolder, environment: Environment) -> None:
        self._settings, self._run, self._environment = settings, run, environment
        self._unity = environment if isinstance(environment, UnityGame) else None
        self._session = str(uuid4())
        self._has_begun = False

    def add_behavior(self, trainer: Trainer) -> None:
        name, settings = trainer.name, trainer.settings
        opening = [] if self._has_begun else [self._environment_event(trainer.actor.device.type)]
        self._has_begun = True
        behavior = self._behavior_event(name, settings)
        events: list[Event] = [*opening, self._policy_event(name), behavior]
        try:
            append_events(self._run.analytics, events)
        except RunError as error:  # no reason to stop training
            logger.warning("%s", error)
        if self._unity and self._settings.env_settings.send_analytics:
            for message in (*map(_environment_message, opening), _behavior_message(behavior)):
                self._unity.send_analytics(pack(message))

    def _environment_event(self, device_type: str) -> EnvironmentInitialized:
        return EnvironmentInitialized(
            training_session_guid=self._session,
            trainer_python_version=platform.python_version(),
            mlagents_version=__version__,
            mlagents_envs_version=__version__,
            torch_version=str(torch.__version__),
            torch_device_type=device_type,
            platform=f"{platform.system()} {platform.machine()}",
            num_environments=self._settings.env_settings.num_envs,
            num_environment_parameters=len(self._settings.environment_parameters),
            run_options=json.dumps(anonymous(self._settings)),
        )

    def _policy_event(self, name: str) -> PolicyInitialized:
        spec = self._environment.specs[name]
        declarations = (
            self._unity.declarations(name)
            if self._unity
            else [Declaration(each.shape, _PROPERTIES[each.kind], False) for each in spec.sensors]
        )
        return PolicyInitialized(
            training_session_guid=self._session,
            behavior_name=digest(name),
            observation_specs=list(map(_observation_spec, spec.sensors, declarations)),
            action_spec=ActionCounts(
                num_continuous_actions=spec.actions.continuous,
                num_discrete_actions=len(spec.actions.branches),
                branch_sizes=list(spec.actions.branches),
            ),
            mlagents_envs_version=__version__,
            trainer_communication_version=COMMUNICATION_VERSION,
        )

    def _behavior_event(self, name: str, settings: BehaviorSettings) -> BehaviorInitialized:
        config, network = anonymous(settings), settings.network_settings
        signals = settings.reward_signals.enabled()
        features = {
            Feature.BEHAVIORAL_CLONING: settings.behavioral_cloning is not None,
            Feature.RECURRENT: network.memory is not None,
            Feature.THREADED: settings.threaded,
            Feature.SELF_PLAY: settings.self_play is not None,
            Feature.CURRICULUM: any(
                lesson.completion_criteria and lesson.completion_criteria.behavior == name
                for parameter in self._settings.environment_parameters.values()
                for lesson in parameter.curriculum
            ),
        }
        return BehaviorInitialized(
            training_session_guid=self._session,
            behavior_name=digest(name),
            trainer_type=config["trainer_type"],
            reward_signal_flags=sum(
                flag for key, flag in RewardSignal.__members__.items() if key.lower() in signals
            ),
            training_feature_flags=sum(flag for flag, is_on in features.items() if is_on),
            visual_encoder=config["network_settings"]["vis_encode_type"],
            num_network_layers=len(network.layer_sizes),
            num_network_hidden_units=max(network.layer_sizes),
            config=json.dumps(config),
        )


def _observation_spec(sensor: SensorSpec, declared: Declaration) -> ObservationSpec:
    flags = declared.dimension_properties + (0,) * len(declared.shape)  # old games declare none
    return ObservationSpec(
        sensor_name=sensor.name,
        compression_type="PNG" if declared.is_png else "None",
        observation_type=int(sensor.is_goal),
        dimension_infos=[
            DimensionInfo(size=size, flags=flag)
            for size, flag in zip(declared.shape, flags, strict=False)
        ],
    )


def _environment_message(event: EnvironmentInitialized) -> object:
    return EnvironmentMessage(
        mlagents_version=event.mlagents_version,
        mlagents_envs_version=event.mlagents_envs_version,
        python_version=event.trainer_python_version,
        torch_version=event.torch_version,
        torch_device_type=event.torch_device_type,
        num_envs=event.num_environments,
        num_environment_parameters=event.num_environment_parameters,
        run_options=event.run_options,
    )


def _behavior_message(event: BehaviorInitialized) -> object:
    signals = RewardSignal(event.reward_signal_flags)
    features = Feature(event.training_feature_flags)
    return BehaviorMessage(
        behavior_name=event.behavior_name,
        trainer_type=event.trainer_type,
        extrinsic_reward_enabled=RewardSignal.EXTRINSIC in signals,
        gail_reward_enabled=RewardSignal.GAIL in signals,
        curiosity_reward_enabled=RewardSignal.CURIOSITY in signals,
        rnd_reward_enabled=RewardSignal.RND in signals,
        behavioral_cloning_enabled=Feature.BEHAVIORAL_CLONING in features,
        recurrent_enabled=Feature.RECURRENT in features,
        visual_encoder=event.visual_encoder,
        num_network_layers=event.num_network_layers,
        num_network_hidden_units=event.num_network_hidden_units,
        trainer_threaded=Feature.THREADED in features,
        self_play_enabled=Feature.SELF_PLAY in features,
        curriculum_enabled=Feature.CURRICULUM in features,
        config=event.config,
    )
