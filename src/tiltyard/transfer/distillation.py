"""Teaching a network to act as a teacher does (Rusu et al. 2016)."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from tiltyard.devices.runtime import Floats
from tiltyard.experience.columns import Index
from tiltyard.learners.adam import Adam
from tiltyard.learners.losses import masked_mean
from tiltyard.learners.minibatches import Minibatch, shuffled
from tiltyard.networks.actor import Actor
from tiltyard.transfer.teacher import ActorAdvisor, Advice, Teacher
from tiltyard.transfer.teacher_steps import TeacherSteps

_RATE, _STEPS = 3e-3, 800
_BATCH, _IMAGE_BATCH, _SEQUENCE = 256, 64, 32
_LEAST_SPREAD = 0.05  # of an action whose limits are -1 and 1
_TANH_LIMIT = 0.99  # beyond which its inverse grows for no gain
_TINY = 1e-9


def divergence(student: Actor, teacher: Teacher, examples: TeacherSteps) -> float:
    """About the KL divergence from the teacher, at each step. New actions are left out."""
    ours, theirs = _replay(student, examples)[0], examples.advice
    low, middle, high = np.moveaxis(theirs.quantiles.clip(-1, 1), 2, 0)
    error = (ours.quantiles[..., 1].clip(-1, 1) - middle) / np.maximum(
        (high - low) / 2, _LEAST_SPREAD
    )
    total = (0.5 * error**2 * teacher.knows_continuous).sum(axis=1)
    for span in student.spec.actions.spans:
        wanted, given = (
            _shares(x.probabilities[:, span] * teacher.knows_choice[span]) for x in (theirs, ours)
        )
        total += (wanted * (np.log(wanted + _TINY) - np.log(given + _TINY))).sum(axis=1)
    return float(total.mean())


def fit(
    student: Actor, teacher: Teacher, examples: TeacherSteps, random: np.random.Generator
) -> None:
    """Continuous actions' means and spreads by least squares, and choices by cross-entropy."""
    spec, head, device = student.spec, student.head, student.device
    raw = examples.advice.quantiles * head.action_limit
    unit = 1.0 if head.tanh_actions else head.action_limit
    if head.tanh_actions:
        raw = np.arctanh(examples.advice.quantiles.clip(-_TANH_LIMIT, _TANH_LIMIT))
    spread = np.maximum((raw[..., 2] - raw[..., 0]) / 2, _LEAST_SPREAD * unit)
    probabilities = [_shares(examples.advice.probabilities[:, x]) for x in spec.actions.spans]
    allowed = examples.mask & teacher.knows_choice
    mean, log_std, mask, is_known, *branches = (
        torch.tensor(x, device=device)
        for x in (raw[..., 1], np.log(spread), allowed, teacher.knows_continuous, *probabilities)
    )
    inputs = [torch.from_numpy(x).to(device) for x in examples.observations]
    if isinstance(student.log_std, nn.Parameter):
        student.log_std.detach().copy_(log_std.mean(dim=0))

    def loss(batch: Minibatch, memory: Tensor) -> Tensor:
        rows = batch.steps
        actions, _ = student([x[rows] for x in inputs], mask[rows], memory[batch.starts])
        errors = ((actions.mean - mean[rows]) / (0.3 * unit)) ** 2 + (
            actions.log_std - log_std[rows]
        ) ** 2
        total = 0.5 * (errors * is_known).sum(dim=1)
        for wanted, log_probabilities in zip(branches, actions.branches, strict=True):
            total = total - (wanted[rows] * log_probabilities).sum(dim=1)
        return masked_mean(total, batch.valid)

    optimizer = Adam({"student": student})
    for step, (batch, memory) in enumerate(islice(_minibatches(student, examples, random), _STEPS)):
        warm_up, decay = min((step + 1) / 50, 1), (1 + math.cos(math.pi * step / _STEPS)) / 2
        optimizer.minimize(loss(batch, memory), _RATE * warm_up * decay)


def _minibatches(
    student: Actor, examples: TeacherSteps, random: np.random.Generator
) -> Iterator[tuple[Minibatch, Tensor]]:
    """Without end, each with the student's memory at every row, as it was a little earlier."""
    has_images = any(sensor.kind == "image" for sensor in student.spec.sensors)
    size, length = _IMAGE_BATCH if has_images else _BATCH, 1
    if student.body.memory:
        length = min(_SEQUENCE, int(examples.lengths.max()))
    while True:
        memory = (
            _replay(student, examples)[1] if student.body.memory else np.zeros((len(examples), 0))
        )
        state = torch.tensor(memory, dtype=torch.float32, device=student.device)
        for _ in range(math.ceil(100 * size / len(examples))):
            for batch in shuffled(examples.lengths, length, size, random, student.device):
                yield batch, state


def _replay(student: Actor, examples: TeacherSteps) -> tuple[Advice, Floats]:
    """What the student would have done, and its memory before each row."""
    advisor, count = ActorAdvisor(student), len(examples)
    memory = np.zeros((count, advisor.memory_size), np.float32)
    advice = Advice(*map(np.zeros_like, examples.advice))
    stops = np.cumsum(examples.lengths)
    groups: list[Index] = np.array_split(np.arange(count), math.ceil(count / _BATCH))
    if advisor.memory_size:  # every episode's first row, then every second row, and so on
        starts, ages = stops - examples.lengths, range(examples.lengths.max())
        groups = [starts[examples.lengths > age] + age for age in ages]
    for rows in groups:
        seen = [x[rows] for x in examples.observations]
        found, after = advisor.advise(seen, examples.mask[rows], memory[rows])
        advice.quantiles[rows], advice.probabilities[rows] = found
        goes_on = ~np.isin(rows + 1, stops)
        memory[rows[goes_on] + 1] = after[goes_on]
    return advice, memory


def _shares(probabilities: Floats) -> Floats:
    """Rows of zeros stay as they are."""
    totals = probabilities.sum(axis=1, keepdims=True)
    return np.asarray(probabilities / np.maximum(totals, 1e-30), np.float32)
