"""Moving saved weights into networks of another shape, so that they compute what they did.

New inputs get weights of zero and new units keep their random ones, so both can still learn.
"""

import math
import re
from collections.abc import Mapping as Dictionary
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tiltyard.networks.attention import ENTITY_WIDTH
from tiltyard.specs import BehaviorSpec
from tiltyard.transfer.layouts import GONE, Places, appended, size_of
from tiltyard.transfer.matching import Mapping

State = Dictionary[str, Any]
Statistics = Dictionary[int, tuple[Tensor, Tensor]]  # mean and std, by normalised sensor

_NUMBERED = re.compile(r"(images|embeddings)\.(\d+)\.")
# The layers that read the sensors' encodings, side by side. The owner holds their `senses`.
_READER = re.compile(
    r"(?P<body>.*body\.)(layers\.0|hyper\.generator\.0)\.weight"
    r"|(?P<group>.*)(observer\.0|doer\.0|senses\.entities\.own\.0)\.weight"
)
_EMBEDDING = re.compile(r".*embeddings\.(\d+)\.0\.weight")
_FIRST_FILTERS = re.compile(r".*images\.(\d+)\.convolutions\.0\.weight")
_ACTION_HEAD = re.compile(r"(?:actor\.)?(?:(mean|log_std|logits)\.(?:weight|bias)|(log_std))")
_HIDDEN = re.compile(r"(.*body\.)layers\.(\d+)\.weight")
_SAME_SHAPE_ONLY = re.compile(r".*(hyper\.generator\.[1-9]|hyper\.bias|temperature|log_alpha).*")


class Axis(NamedTuple):
    """Old input `i` is `gain[i] * new[places[i]] + offset[i]`. Without a place, it is 0."""

    places: Places
    gain: Tensor | None = None
    offset: Tensor | None = None


@dataclass(frozen=True)
class Rewiring:
    mapping: Mapping
    old_statistics: Statistics
    new_statistics: Statistics

    def weights(self, saved: State, fresh: State, *, layer_norm: bool) -> dict[str, Any]:
        """`fresh`, with all that `saved` can give it."""
        state, offsets = dict(fresh), {}
        for key, (old, rows, columns) in self._moves(saved, fresh).items():
            state[key] = _moved(old, fresh[key], rows, columns, fill=0.0)
            if columns and columns.offset is not None:
                offsets[key.removesuffix("weight") + "bias"] = rows, old @ columns.offset
        for key, (rows, offset) in offsets.items():
            state[key][rows[rows != GONE]] += offset[rows != GONE]
        if layer_norm:
            _widen_normalized_layers(state, saved, fresh)
        return state

    def moments(self, saved: State, fresh: State) -> dict[str, Any]:
        """Adam's. A new weight gets its neighbours' mean square, or its steps would be huge."""
        state = {"steps": saved["steps"], "mean": dict(fresh["mean"])}
        everywhere = torch.cat([each.flatten() for each in saved["square"].values()]).mean()
        state["square"] = {key: x.cpu() + everywhere for key, x in fresh["square"].items()}
        for name in ("mean", "square"):
            for key, (old, rows, columns) in self._moves(saved[name], fresh[name]).items():
                fill = float(old.mean()) if name == "square" else 0.0
                start = torch.full_like(fresh[name][key], fill)
                state[name][key] = _moved(old, start, rows, columns and Axis(columns.places), fill)
        return state

    def _moves(self, saved: State, fresh: State) -> dict[str, tuple[Tensor, Places, Axis | None]]:
        """By new key: the old tensor, and the places of its rows and of its columns."""
        moves = {}
        for key, new in fresh.items():
            old = saved.get(_NUMBERED.sub(self._former_number, key))
            if not (
                isinstance(old, Tensor) and isinstance(new, Tensor) and old.ndim == new.ndim > 0
            ):
                continue
            if old.shape[2:] != new.shape[2:] or not self._keeps_meaning(key, old, new):
                continue
            columns = self._columns(key, old, new, saved, fresh) if old.ndim > 1 else None
            moves[key] = old, self._rows(key, len(old), len(new)), columns
        return moves

    def _keeps_meaning(self, key: str, old: Tensor, new: Tensor) -> bool:
        if ".dense.0.weight" in key:  # it reads an image's flattened maps
            return old.shape[1] == new.shape[1]
        return old.shape == new.shape or not _SAME_SHAPE_ONLY.fullmatch(key)

    def _former_number(self, found: re.Match[str]) -> str:
        former, number = self._former_sensors, int(found[2])
        if found[1] == "images":
            return f"images.{former.get(number)}."
        before = former.get(_sets(self.mapping.new)[number])
        return f"embeddings.{None if before is None else _sets(self.mapping.old).index(before)}."

    @property
    def _former_sensors(self) -> dict[int, int]:
        return {found.index: before for before, found in self.mapping.sensors.items()}

    def _rows(self, key: str, old: int, new: int) -> Places:
        if (head := _ACTION_HEAD.fullmatch(key)) and head[1]:
            return self.mapping.choices if head[1] == "logits" else self.mapping.continuous
        if ".lstm." in key:  # four gates, one after another
            within = appended(old // 4, new // 4)
            return np.concatenate([_shifted(within, gate * new // 4) for gate in range(4)])
        return appended(old, new)

    def _columns(self, key: str, old: Tensor, new: Tensor, saved: State, fresh: State) -> Axis:
        mapping, sizes = self.mapping, (old.shape[1], new.shape[1])
        if reader := _READER.fullmatch(key):
            return self._encodings(key, reader["body"] or reader["group"], sizes, saved, fresh)
        if found := _EMBEDDING.fullmatch(key):  # the agent's own summary, then an entity
            before = self._former_sensors[now := _sets(mapping.new)[int(found[1])]]
            own = sizes[0] - size_of(mapping.old.sensors[before])
            start = sizes[1] - size_of(mapping.new.sensors[now])
            features = _shifted(mapping.sensors[before].places, start)
            return Axis(np.concatenate([appended(own, start), features]))
        if found := _FIRST_FILTERS.fullmatch(key):
            return Axis(mapping.sensors[self._former_sensors[int(found[1])]].places)
        if (head := _ACTION_HEAD.fullmatch(key)) and head[2]:
            return Axis(mapping.continuous)
        return Axis(appended(*sizes))

    def _encodings(
        self, key: str, owner: str, sizes: tuple[int, int], saved: State, fresh: State
    ) -> Axis:
        """Vectors and images in sensor order, then all entities, then a critic's actions."""
        mapping, only_goals = self.mapping, "generator" in key
        old = _spans(mapping.old, saved, owner, only_goals)
        new = _spans(mapping.new, fresh, owner, only_goals)
        places, gain, offset = np.full(sizes[0], GONE), torch.ones(sizes[0]), torch.zeros(sizes[0])
        for before, span in old.items():
            found = mapping.sensors.get(before)
            if not found or found.index not in new:
                continue
            target, within = new[found.index], found.places
            if mapping.old.sensors[before].kind == "image":
                within = appended(span.stop - span.start, target.stop - target.start)
            else:
                gain[span], offset[span] = self._rescaling(before, found.index, within)
            places[span] = _shifted(within, target.start)

        at, to = (max((x.stop for x in spans.values()), default=0) for spans in (old, new))
        if sizes[0] > at:
            before, now = (ENTITY_WIDTH * bool(_sets(x)) for x in (mapping.old, mapping.new))
            choices = _shifted(mapping.choices, mapping.new.actions.continuous)
            actions = _shifted(np.concatenate([mapping.continuous, choices]), to + now)
            rest = np.concatenate([_shifted(appended(before, now), to), actions])
            places[at:] = rest[: sizes[0] - at]
        return Axis(places, gain, offset)

    def _rescaling(self, before: int, now: int, places: Places) -> tuple[Tensor, Tensor]:
        """From values as the new normaliser gives them, to what the old one gave."""
        plain = torch.zeros(len(places)), torch.ones(len(places))
        old_mean, old_std = self.old_statistics.get(before, plain)
        new_mean, new_std = plain
        if now in self.new_statistics:
            new_mean, new_std = (each[places] for each in self.new_statistics[now])
        gain, offset = new_std / old_std, (new_mean - old_mean) / old_std
        # One that never varied was always normalised to 0, and its weights learned nothing.
        is_used = torch.from_numpy(places != GONE) & (gain < 1e5)
        return gain * is_used, offset * is_used


def _moved(old: Tensor, start: Tensor, rows: Places, columns: Axis | None, fill: float) -> Tensor:
    """`start`, with the old rows put in. Their new columns are `fill`."""
    if columns:
        kept, places = columns.places != GONE, torch.from_numpy(columns.places)
        scaled = old if columns.gain is None else old * columns.gain
        old = torch.full((len(old), *start.shape[1:]), fill)
        old.index_fill_(1, places[kept], 0).index_add_(1, places[kept], scaled[:, kept])
    result = start.to("cpu", copy=True)
    result[rows[rows != GONE]] = old[rows != GONE]
    return result


def _widen_normalized_layers(state: dict[str, Any], saved: State, fresh: State) -> None:
    """Under layer normalisation, random new units would shift the mean and variance of the rest.

    So each computes the mean of the old ones, and is normalised to 0. Since that is also its
    output, the layer that reads it can keep its random weights, through which it learns.
    """
    for key in state:
        if not (layer := _HIDDEN.fullmatch(key)) or state[key].ndim != 2 or key not in saved:
            continue
        body, index, old, new = layer[1], int(layer[2]), len(saved[key]), len(state[key])
        if new <= old:
            continue
        for each in state[key], state[f"{body}layers.{index}.bias"]:
            each *= math.sqrt(new / old)
            each[old:] = each[:old].mean(dim=0)
        state[f"{body}layers.{index + 1}.weight"][:old] *= math.sqrt(old / new)
        heads = [f"{body.removesuffix('body.')}{x}.weight" for x in ("mean", "logits", "heads")]
        for readers in (
            [f"{body}layers.{index + 3}.weight"],
            [f"{body}memory.lstm.weight_ih_l0"],
            heads,
        ):
            if readers := [each for each in readers if each in state]:
                break
        for reader in (each for each in readers if state[each] is not fresh[each]):
            state[reader][:, old:] = 0.1 * torch.randn_like(state[reader][:, old:]) / math.sqrt(new)


def _spans(spec: BehaviorSpec, state: State, owner: str, only_goals: bool) -> dict[int, slice]:
    spans, start = {}, 0
    for index, sensor in enumerate(spec.sensors):
        if sensor.kind != "entities" and (sensor.is_goal or not only_goals):
            bias = state.get(f"{owner}senses.images.{index}.dense.0.bias")
            spans[index] = slice(
                start, start := start + (sensor.shape[0] if bias is None else len(bias))
            )
    return spans


def _sets(spec: BehaviorSpec) -> list[int]:
    return [index for index, sensor in enumerate(spec.sensors) if sensor.kind == "entities"]


def _shifted(places: Places, by: int) -> Places:
    return np.where(places == GONE, GONE, places + by)
