"""The episodes with the lowest rewards: finding, saving and filming them."""

import logging
import zlib
from collections import defaultdict, deque
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiltyard.envs.environment import PLAYER_SHIFT, Actions, Environment, Steps, Tick
from tiltyard.envs.rendering import CannotFilm, RendersAgents
from tiltyard.errors import ConfigError, TiltyardError
from tiltyard.playback.filming import CameraSensor
from tiltyard.playback.models import Models
from tiltyard.playback.rounds import Round
from tiltyard.playback.samples import Episode
from tiltyard.playback.scores import WorstEpisode
from tiltyard.playback.session import Session
from tiltyard.playback.video import MOST_FRAMES, Clip, require_writable
from tiltyard.runs.files import replacing
from tiltyard.runs.naming import file_name, unused
from tiltyard.specs import BehaviorSpec

logger = logging.getLogger(__name__)

_MOST_BYTES = 2**24  # of an episode's observations. A longer one keeps its end
Key = tuple[str, int]  # a behavior, and an episode's number


@dataclass(eq=False)
class _Recording:
    behavior: str
    spec: BehaviorSpec
    episode: Episode
    observations: deque[list[NDArray[Any]]]
    rewards: list[float] = field(default_factory=list)
    continuous: list[list[float]] = field(default_factory=list)
    discrete: list[list[int]] = field(default_factory=list)
    checksum: int = 0  # of all that it saw
    clip: Clip | None = None  # of the game's own drawings

    @property
    def key(self) -> Key:
        return self.behavior, self.episode.number

    @property
    def identity(self) -> tuple[Key, int, float]:
        return self.key, self.checksum, self.episode.reward

    def see(self, steps: Steps, row: int) -> None:
        if self.observations:
            self.rewards.append(float(steps.total_reward[row]))
        self.observations.append([sensor[row].copy() for sensor in steps.observations])
        for each in self.observations[-1]:
            self.checksum = zlib.crc32(each.tobytes(), self.checksum)

    def save(self, path: Path) -> None:
        actions, length = self.spec.actions, len(self.rewards)
        arrays: dict[str, Any] = {
            "rewards": np.array(self.rewards, np.float32),
            "continuous": np.array(self.continuous, np.float32).reshape(length, actions.continuous),
            "discrete": np.array(self.discrete, np.int64).reshape(length, len(actions.branches)),
        }
        for index, seen in enumerate(zip(*self.observations, strict=True)):
            arrays[f"obs_{index}"] = np.stack(seen)
        with replacing(path) as file:
            np.savez_compressed(file, sensors=[each.name for each in self.spec.sensors], **arrays)

    def film(self) -> Clip | None:
        if self.clip or not (camera := CameraSensor.of(self.spec)):
            return self.clip
        clip = Clip()
        clip.add([camera.frame(each[camera.index]) for each in self.observations][-MOST_FRAMES:])
        return clip


class _Recorder:
    """Keeps each behavior's worst episodes of a round. `filmed` names some, or None all."""

    def __init__(self, count: int, filmed: Container[Key] | None = ()) -> None:
        self._count, self._filmed = count, filmed
        self._playing: dict[tuple[str, int], _Recording] = {}  # by behavior and agent
        self.worst: dict[str, list[_Recording]] = defaultdict(list)

    def __iter__(self) -> Iterator[_Recording]:
        return (each for own in self.worst.values() for each in own)

    def watch(
        self, played: Round, game: Environment, tick: Tick, actions: Mapping[str, Actions]
    ) -> None:
        for who in [x for x in self._playing if x[1] >> PLAYER_SHIFT in tick.lost_players]:
            del self._playing[who]
        for name in tick.steps.keys() & played.samples.keys():
            steps, counted = tick.steps[name], played.samples[name].playing
            for row, agent in enumerate(steps.agent_id.tolist()):
                if recording := self._playing.get((name, agent)):
                    recording.see(steps, row)
                elif row >= steps.ended and agent in counted:
                    recording = self._begin(game, name, agent, counted[agent])
                    recording.see(steps, row)
                else:
                    continue
                if recording.episode.ending:
                    self._finish(self._playing.pop((name, agent)))
                else:
                    recording.continuous.append(
                        actions[name].continuous[row - steps.ended].tolist()
                    )
                    recording.discrete.append(actions[name].discrete[row - steps.ended].tolist())

    def _begin(self, game: Environment, name: str, agent: int, episode: Episode) -> _Recording:
        spec = game.specs[name]
        rows = max(_MOST_BYTES // (4 * spec.observed_values or 1), MOST_FRAMES)
        self._playing[name, agent] = recording = _Recording(name, spec, episode, deque(maxlen=rows))
        if isinstance(game, RendersAgents) and (
            self._filmed is None or recording.key in self._filmed
        ):
            if not (frames := game.render_agent(agent)):
                raise CannotFilm("The game draws nothing.")
            recording.clip = Clip()
            recording.clip.add(frames)
            game.after_each_step(lambda: self._film(game))
        return recording

    def _film(self, game: RendersAgents) -> None:
        for (_, agent), recording in self._playing.items():
            if recording.clip:
                recording.clip.add(game.render_agent(agent))

    def _finish(self, recording: _Recording) -> None:
        worst = self.worst[recording.behavior]
        worst.append(recording)
        worst.sort(key=lambda each: (each.episode.reward, each.episode.number))
        del worst[self._count :]


class Worst:
    def __init__(self, count: int, folder: str | PathLike[str] | None) -> None:
        if not isinstance(count, int | np.integer) or count < 1:
            raise ConfigError(f"--worst must be a whole number, 1 or more, not {count!r}.")
        self._count, self._recorder = count, _Recorder(count)
        self._folder = unused(Path("worst-episodes")) if folder is None else Path(folder)
        require_writable(self._folder, self._folder.parent if folder is None else self._folder)
        self.watch = self._recorder.watch

    def film(self, session: Session, models: Models) -> None:
        """Drawing is slow, so the round is played again, and only its worst episodes are drawn."""
        if not isinstance(session.game, RendersAgents):
            return
        logger.info("Playing the episodes again, to film the worst.")
        try:
            again = self._replayed(session, models, {each.key for each in self._recorder})
            if {x.identity for x in again} != {x.identity for x in self._recorder}:
                logger.warning(
                    "The game does not repeat itself from a seed, so the worst episodes are those "
                    "of another round, which is filmed throughout."
                )
                again = self._replayed(session, models, None)
        except TiltyardError as error:
            logger.warning("The game did not draw its worst episodes. %s", error)
        else:
            self._recorder = again

    def save(self) -> Iterator[WorstEpisode]:
        for behavior, recordings in self._recorder.worst.items():
            for place, recording in enumerate(recordings, 1):
                file = self._folder / f"worst-{file_name(behavior)}-{place}.npz"
                recording.save(file)
                if clip := recording.film():
                    clip.save(file.with_suffix(".gif"))
                episode = recording.episode
                assert episode.ending
                yield WorstEpisode(
                    behavior=behavior,
                    number=episode.number,
                    team=episode.team,
                    reward=episode.reward,
                    length=episode.length,
                    ending=episode.ending,
                    file=file,
                    video=file.with_suffix(".gif") if clip else None,
                )

    def _replayed(self, session: Session, models: Models, filmed: set[Key] | None) -> _Recorder:
        session.restart(rendering=True)
        played, recorder = session.new_round(models), _Recorder(self._count, filmed)
        try:
            played.play(session.game, session.terminal, recorder.watch)
        finally:
            if isinstance(session.game, RendersAgents):
                session.game.after_each_step(lambda: None)
        return recorder
