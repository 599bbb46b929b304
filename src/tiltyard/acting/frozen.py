"""Plays an exported `.onnx` file as Unity would, whichever trainer wrote it."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from tiltyard.acting.entity_order import scrambled
from tiltyard.acting.policy import Decision
from tiltyard.acting.unity_rules import RANDOM_OPERATORS, ModelView, common_objections
from tiltyard.devices.runtime import Floats, open_session
from tiltyard.envs.environment import Actions
from tiltyard.errors import RunError
from tiltyard.specs import BehaviorSpec
from tiltyard.system.paths import require_short


def read_model(path: Path) -> onnx.ModelProto:
    try:
        # From bytes, so that a model cannot name other files to load.
        return onnx.load_from_string(path.read_bytes())
    except OSError as error:
        require_short(path)
        raise RunError(f"Cannot read the model {path}: {error.strerror}.") from error
    except DecodeError as error:
        raise RunError(f"{path} is damaged, or is not an ONNX model.") from error


class FrozenPolicy:
    def __init__(
        self,
        path: Path,
        spec: BehaviorSpec,
        random: np.random.Generator,
        deterministic: bool = False,
        model: onnx.ModelProto | None = None,
    ) -> None:
        """Given the `model` itself, `path` only names it."""
        model = read_model(path) if model is None else copy.deepcopy(model)
        if objections := common_objections(model, spec):
            raise RunError(f"{path} cannot play this behavior: {'; '.join(objections)}.")
        for node in model.graph.node:
            if node.op_type in RANDOM_OPERATORS and all(a.name != "seed" for a in node.attribute):
                seed = float(random.integers(2**23))
                node.attribute.append(onnx.helper.make_attribute("seed", seed))
        self._path = path
        with self._blaming_the_file():
            self._session = open_session(model)
        self._view = view = ModelView(model)
        self._spec, self._random, self._deterministic = spec, random, deterministic
        self._sensors = view.sensor_inputs(spec)
        self.memory_size = view.memory_size

        self._outputs = {"memory": "recurrent_out"} if view.memory_size else {}
        for kind in ("continuous", "discrete"):
            if spec.actions.continuous if kind == "continuous" else spec.actions.branches:
                self._outputs[kind] = self._output(kind)

    def act(
        self, observations: Sequence[NDArray[Any]], mask: NDArray[np.bool_] | None, memory: Floats
    ) -> Decision:
        rows, actions = len(memory), self._spec.actions
        floats = [x / np.float32(255) if x.dtype == np.uint8 else x for x in observations]
        feed = {
            name: np.concatenate([floats[index] for index in sensors], axis=1)
            for name, sensors in self._sensors.items()
        }
        for name in self._view.unscrambled:
            feed[name] = scrambled(feed[name])
        if "action_masks" in self._view.inputs:
            feed["action_masks"] = actions.allowed(mask, rows).astype(np.float32)
        if self.memory_size:
            feed["recurrent_in"] = memory[:, None]
        with self._blaming_the_file():
            values = self._session.run(list(self._outputs.values()), feed)
        results = dict(zip(self._outputs, values, strict=True))

        continuous = results.get("continuous", np.empty((rows, 0), np.float32))
        discrete = results.get("discrete", np.empty((rows, 0), np.int64))
        if self._view.version == 2 and actions.branches:  # it leaves sampling to Unity
            if not self._deterministic:
                discrete = discrete + self._random.gumbel(size=discrete.shape).astype(np.float32)
            discrete = actions.best_choices(discrete)
        if self.memory_size:
            memory = results["memory"].reshape(rows, -1)
        return Decision(Actions(continuous, discrete), continuous, continuous[:, :0], memory)

    @contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # onnxruntime's errors have no narrower base
            raise RunError(f"{self._path} cannot be run: {error}") from error

    def _output(self, kind: str) -> str:
        name = f"{kind}_actions" if f"{kind}_actions" in self._view.outputs else "action"
        drawn_here = kind == "discrete" and self._view.version == 2
        if self._deterministic and not drawn_here:
            name = f"deterministic_{kind}_actions"
            if name not in self._view.outputs:
                raise RunError(
                    f"{self._path} is too old to have {name}. Leave out --deterministic."
                )
        return name
