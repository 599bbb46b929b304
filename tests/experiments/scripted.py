"""An executor that trains nothing: a function gives each job's score."""

from collections import deque

from tiltyard.config.loading import load_settings
from tiltyard.experiments import supervisor
from tiltyard.experiments.jobs import JobResult, Progress
from tiltyard.training.results import MILESTONES


class Killed(BaseException):
    pass


class Scripted:
    """`score(settings)` may also give a `JobResult`'s state. Scores rise evenly to the last."""

    def __init__(self, monkeypatch, score, slots=1, kill_at=None):
        self.score, self.slots, self.kill_at = score, slots, kill_at
        self.started, self.ended, self.polls = [], [], 0
        self._events = {}
        monkeypatch.setattr(supervisor, "LocalExecutor", lambda *arguments: self)

    def start(self, job, slot):
        assert slot not in self._events
        self.started.append(settings := load_settings(job.settings))
        score = self.score(settings)
        if isinstance(score, str):
            events = [Progress(job.name, 0, None), JobResult(job.name, score, error="It broke.")]
        else:
            job.folder.path.mkdir(parents=True, exist_ok=True)
            job.folder.configuration.touch()
            (job.folder.path / "A.onnx").write_text(job.name)
            shares = [count / MILESTONES for count in range(MILESTONES + 1)]
            events = [Progress(job.name, share, score and score * share) for share in shares]
            events.append(JobResult(job.name, "finished", score, models=["A.onnx"]))
        self._events[slot] = deque(events)

    def stop(self, slot):
        last = self._events[slot][0]
        self._events[slot] = deque([JobResult(last.job, "stopped", last.score)])

    def poll(self, seconds):
        self.polls += 1
        if self.polls == self.kill_at:
            raise Killed
        slot = sorted(self._events)[self.polls % len(self._events)]
        event = self._events[slot].popleft()
        if isinstance(event, JobResult):
            del self._events[slot]
            self.ended.append(event.job)
        return event

    def close(self):
        pass
