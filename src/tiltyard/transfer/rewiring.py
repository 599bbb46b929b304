"""Moving saved weights into networks of another shape, so that they compute what they did.

New inputs get weights of zero and new units keep their random ones, so both can still learn.
"""

import math
from collections.abc import Iterator
from collections.abc import Mapping as Dictionary
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from tiltyard.networks.actor import Actor
from tiltyard.networks.attention import ENTITY_WIDTH
from tiltyard.networks.body import Body, InputLayer, SensorEncoder, SensorReader, side_by_side
from tiltyard.networks.hypernetwork import HyperLayer
from tiltyard.networks.layer_norm import LayerNorm
from tiltyard.networks.normalizer import Normalizers
from tiltyard.networks.vision import ImageEncoder
from tiltyard.runs.mlagents.checkpoint import is_dense
from tiltyard.specs import BehaviorSpec
from tiltyard.transfer.layouts import GONE, Places, appended, nested
from tiltyard.transfer.matching import Mapping

State = Dictionary[str, Any]
Statistics = Dictionary[int, tuple[Tensor, Tensor]]  # mean and std, by normalised sensor


class Axis(NamedTuple):
    """Old input `i` is `gain[i] * new[places[i]] + offset[i]`. Without a place, it is 0."""

    places: Places
    gain: Tensor | None = None
    offset: Tensor | None = None


@dataclass
class Move:
    """Where a saved tensor's rows and columns go."""

    key: str  # in the new network
    old: Tensor
    rows: Places
    columns: Axis | None = None
    shift: Tensor | float = 0.0  # of a bias, for its inputs' offsets


Moves = dict[Tensor, Move]  # by the new network's parameter


@dataclass(frozen=True)
class Rewiring:
    """Its methods take the new `network`, and the old one's weights or moments as `saved`."""

    mapping: Mapping
    old_statistics: Statistics = field(default_factory=dict)
    new_statistics: Statistics = field(default_factory=dict)

    def weights(self, network: nn.Module, saved: State, fresh: State) -> dict[str, Any]:
        """`fresh`, with all that `saved` can give it."""
        state, moves = dict(fresh), self._moves(network, saved, resizes=True)
        for move in moves.values():
            old = move.old + move.shift
            state[move.key] = _moved(old, fresh[move.key], move.rows, move.columns, fill=0.0)
        _widen_normalized_layers(network, state, moves)
        return state

    def moments(self, network: nn.Module, saved: State, fresh: State) -> dict[str, Any]:
        """Adam's. A new weight gets its neighbours' mean square, or its steps would be huge."""
        state = {"steps": saved["steps"], "mean": dict(fresh["mean"])}
        everywhere = torch.cat([each.flatten() for each in saved["square"].values()]).mean()
        state["square"] = {key: x.cpu() + everywhere for key, x in fresh["square"].items()}
        for name in ("mean", "square"):
            for move in self._moves(network, saved[name], resizes=True).values():
                fill = float(move.old.mean()) if name == "square" else 0.0
                start = torch.full_like(fresh[name][move.key], fill)
                columns = move.columns and Axis(move.columns.places)
                state[name][move.key] = _moved(move.old, start, move.rows, columns, fill)
        return state

    def reordered(self, network: nn.Module, saved: State) -> dict[str, Any]:
        """`saved` for sensors that only changed places. What did not fit still does not."""
        state = self._renumbered(network, saved)
        for move in self._moves(network, saved, resizes=False).values():
            state[move.key] = _moved(move.old, move.old, move.rows, move.columns, fill=0.0)
        return state

    def _renumbered(self, network: nn.Module, saved: State) -> dict[str, Any]:
        """With the modules that belong to one sensor under their new numbers."""
        state = dict(saved)
        for prefix, numbers in self._numbered_modules(network):
            own = {key: state.pop(key) for key in saved if key.startswith(prefix)}
            for before, now in numbers.items():
                old, new = f"{prefix}{before}.", f"{prefix}{now}."
                state |= {new + k.removeprefix(old): x for k, x in own.items() if k.startswith(old)}
        return state

    def _numbered_modules(self, network: nn.Module) -> Iterator[tuple[str, dict[int, int]]]:
        sensors = {before: found.index for before, found in self.mapping.sensors.items()}
        old, new = _sets(self.mapping.old), _sets(self.mapping.new)
        sets = {old.index(before): new.index(now) for before, now in sensors.items() if now in new}
        for prefix, module in _modules(network):
            if isinstance(module, Normalizers):
                yield prefix, sensors
            elif isinstance(module, SensorEncoder):
                yield f"{prefix}images.", sensors
                yield f"{prefix}entities.embeddings.", sets

    def _moves(self, network: nn.Module, saved: State, *, resizes: bool) -> Moves:
        """Rows and columns keep their places, unless their module gives them a meaning."""
        former, moves = self._renumbered(network, saved), Moves()
        fixed = set(_unresizable(network) if resizes else network.parameters())
        for key, new in network.named_parameters():
            old = former.get(key)
            if old is not None and is_dense(old) and _can_become(old, new, new in fixed):
                moves[new] = Move(key, old, appended(len(old), len(new)))
                if new.ndim > 1:
                    moves[new].columns = Axis(appended(old.shape[1], new.shape[1]))
        for prefix, module in _modules(network):
            if isinstance(module, Actor):
                self._move_actions(module, moves)
            elif isinstance(module, SensorReader):
                for each in module.input_layers():
                    self._move_inputs(each, moves, _sizes(self.mapping.old, saved, prefix))
            elif isinstance(module, ImageEncoder):
                first = next(module.dense.parameters())  # its flattened maps cannot be resized
                if first in moves and moves[first].old.shape[1] != first.shape[1]:
                    del moves[first]
            elif isinstance(module, nn.LSTM):  # four gates, one after another
                for move in _of(module, moves):
                    within = appended(len(move.old) // 4, module.hidden_size)
                    move.rows = nested(np.arange(4), within, module.hidden_size)
        return moves

    def _move_actions(self, actor: Actor, moves: Moves) -> None:
        continuous, choices = self.mapping.continuous, self.mapping.choices
        for head, places in (
            (actor.mean, continuous),
            (actor.log_std, continuous),
            (actor.logits, choices),
        ):
            if isinstance(head, nn.Module):
                for move in _of(head, moves):
                    move.rows = places
            elif head in moves:
                moves[head].columns = Axis(places)

    def _move_inputs(self, inputs: InputLayer, moves: Moves, old_sizes: dict[int, int]) -> None:
        layer = inputs.layer
        if isinstance(layer, HyperLayer):  # it generates a row of weights for each input
            outputs = len(layer.bias)
            for each in _of(layer.generator[-1], moves):
                places = self._encodings(inputs, old_sizes, len(each.old) // outputs).places
                places[places >= len(places)] = GONE  # it used to read a dense layer
                each.rows = nested(places, np.arange(outputs), outputs)
        elif inputs.reads != "flattened" and (move := moves.get(layer.weight)):
            if inputs.reads == "sensor":
                move.columns = self._features(inputs, move.old.shape[1])
            else:
                move.columns = self._encodings(inputs, old_sizes, move.old.shape[1])
            if move.columns.offset is not None and layer.bias in moves:
                moves[layer.bias].shift = (
                    (move.old.movedim(1, -1) @ move.columns.offset)
                    .reshape(len(move.old), -1)
                    .sum(dim=1)
                )

    def _features(self, inputs: InputLayer, width: int) -> Axis:
        """An image's channels, or the agent's own summary and then an entity with any flag."""
        ((now, span),) = inputs.columns.items()
        before, found = next(x for x in self.mapping.sensors.items() if x[1].index == now)
        pair = self.mapping.old.sensors[before], self.mapping.new.sensors[now]
        flag = appended(*(each.input_shape[1] - each.shape[1] for each in pair))
        own = appended(width - len(found.places) - len(flag), span.start)
        places = [own, _shifted(found.places, span.start), _shifted(flag, span.stop)]
        gain, offset = self._rescaling(before, now, found.places)
        ends = len(own), len(flag)
        return Axis(np.concatenate(places), pad(gain, ends, value=1), pad(offset, ends))

    def _encodings(self, inputs: InputLayer, old_sizes: dict[int, int], width: int) -> Axis:
        """Vectors and images in sensor order, then all entities, then actions."""
        mapping, old = self.mapping, self.mapping.old.sensors
        spans = side_by_side(
            {i: size for i, size in old_sizes.items() if old[i].is_goal or inputs.reads != "goals"}
        )
        at, to = (
            max((x.stop for x in each.values()), default=0) for each in (spans, inputs.columns)
        )
        summary, now = (ENTITY_WIDTH if _sets(x) else 0 for x in (mapping.old, mapping.new))
        actions = mapping.new.actions
        places = np.concatenate(
            [
                np.full(at, GONE),
                _shifted(appended(summary, now), to),
                _shifted(mapping.continuous, to + now),
                _shifted(mapping.choices, to + now + actions.continuous),
                to + now + actions.continuous + actions.choices + np.arange(width),
            ]
        )
        gain, offset = torch.ones(len(places)), torch.zeros(len(places))
        for before, span in spans.items():
            found = mapping.sensors.get(before)
            if not found or found.index not in inputs.columns:
                continue
            target, within = inputs.columns[found.index], found.places
            if old[before].kind == "image":
                within = appended(old_sizes[before], target.stop - target.start)
            else:
                gain[span], offset[span] = self._rescaling(before, found.index, within)
            places[span] = _shifted(within, target.start)
        return Axis(places[:width], gain[:width], offset[:width])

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
        scaled = old if columns.gain is None else (old.movedim(1, -1) * columns.gain).movedim(-1, 1)
        old = torch.full((len(old), *start.shape[1:]), fill)
        old.index_fill_(1, places[kept], 0).index_add_(1, places[kept], scaled[:, kept])
    result = start.to("cpu", copy=True)
    result[rows[rows != GONE]] = old[rows != GONE]
    return result


def _widen_normalized_layers(network: nn.Module, state: dict[str, Any], moves: Moves) -> None:
    """Under layer normalisation, random new units would shift the mean and variance of the rest.

    So each computes the mean of the old ones, and is normalised to 0. Since that is also its
    output, the layer that reads it can keep its random weights, through which it learns.
    """
    for layer, norm, readers in _normalized_layers(network):
        if not all(each in moves for each in (layer.weight, layer.bias, norm.weight)):
            continue
        old, new = len(moves[layer.weight].old), len(layer.weight)
        if new <= old:
            continue
        for each in (state[move.key] for move in _of(layer, moves)):
            each *= math.sqrt(new / old)
            each[old:] = each[:old].mean(dim=0)
        state[moves[norm.weight].key][:old] *= math.sqrt(old / new)
        for reader in (state[moves[each].key] for each in readers if each in moves):
            reader[:, old:] = 0.1 * torch.randn_like(reader[:, old:]) / math.sqrt(new)


def _normalized_layers(network: nn.Module) -> Iterator[tuple[Any, Any, list[Tensor]]]:
    """Each body's dense layers, with their normalisation and the weights that read them."""
    for owner in network.modules():
        if not isinstance(body := getattr(owner, "body", None), Body):
            continue
        heads = [each for each in owner.children() if isinstance(each, nn.Linear)]
        readers: list[Any] = [body.memory] if body.memory else heads
        for layer, norm in reversed(list(pairwise(body.layers))):
            if isinstance(norm, LayerNorm):
                yield layer, norm, [next(each.parameters()) for each in readers]
                readers = [layer]


def _unresizable(network: nn.Module) -> Iterator[Tensor]:
    for module in network.modules():
        if isinstance(module, HyperLayer):
            yield from (module.bias, *nn.ModuleList(list(module.generator)[1:]).parameters())
        elif isinstance(module, nn.ParameterDict):  # SAC's temperatures
            yield from module.parameters()


def _can_become(old: Tensor, new: Tensor, is_fixed: bool) -> bool:
    start = 0 if is_fixed else 2  # the first dimension that must stay as it is
    return old.ndim == new.ndim > 0 and old.shape[start:] == new.shape[start:]


def _modules(network: nn.Module) -> list[tuple[str, Any]]:
    """Each with the prefix of its keys."""
    return [(f"{name}." if name else "", each) for name, each in network.named_modules()]


def _of(module: nn.Module, moves: Moves) -> list[Move]:
    return [moves[each] for each in module.parameters() if each in moves]


def _sizes(spec: BehaviorSpec, saved: State, prefix: str) -> dict[int, int]:
    """Of each vector's and image's encoding in a saved network, whose settings are not at hand."""
    sizes = {}
    for index, sensor in enumerate(spec.sensors):
        if sensor.kind != "entities":
            bias = saved.get(f"{prefix}senses.images.{index}.dense.0.bias")
            sizes[index] = sensor.shape[0] if bias is None else len(bias)
    return sizes


def _sets(spec: BehaviorSpec) -> list[int]:
    return [index for index, sensor in enumerate(spec.sensors) if sensor.kind == "entities"]


def _shifted(places: Places, by: int) -> Places:
    return np.where(places == GONE, GONE, places + by)
