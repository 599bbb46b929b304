"""Adam over one flat vector."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

_FIXED: dict[str, Any] = {"beta1": 0.9, "weight_decay": 0.0, "amsgrad": False, "maximize": False}


class Adam:
    """torch's Adam with its default settings, at a fraction of the cost per step.

    For small networks `torch.optim.Adam` spends far longer on bookkeeping than on arithmetic, and
    creating one imports the compiler, which takes seconds. Here the parameters become views into
    one vector, and so do their gradients, so a step is a single fused call. Create it after the
    modules have reached their device.
    """

    beta2, epsilon = 0.999, 1e-8

    def __init__(self, modules: Mapping[str, nn.Module]) -> None:
        self.networks = nn.ModuleDict(modules)
        self._parameters = dict(self.networks.named_parameters())
        self.weights = torch.cat([p.detach().flatten() for p in self._parameters.values()])
        self.gradient = torch.zeros_like(self.weights)
        self._moments = {name: torch.zeros_like(self.weights) for name in ("mean", "square")}
        self._sizes = {k: sum(p.numel() for p in m.parameters()) for k, m in modules.items()}
        self._counts = self.weights.new_zeros(len(modules))  # of steps, for `split`
        self._steps = self._counts[0]
        self.gradients = self.views(self.gradient)
        for name, view in self.views(self.weights).items():
            self._parameters[name].data = view

    def split(self) -> list["Adam"]:
        """An optimiser for each module, on the same vectors. Each must take as many steps.

        Only the first one's count is saved. After Ctrl-C in mid-update the others differ from it by
        up to that update's steps, which shifts their bias correction a little.
        """
        parts, start = [], 0
        for (name, size), count in zip(self._sizes.items(), self._counts, strict=True):
            part, span = copy.copy(self), slice(start, start := start + size)
            named = self._parameters.items()
            part._parameters = {k: p for k, p in named if k.startswith(f"{name}.")}
            part.gradients = {key: self.gradients[key] for key in part._parameters}
            part.weights, part.gradient = self.weights[span], self.gradient[span]
            part._moments = {k: vector[span] for k, vector in self._moments.items()}
            part._steps = count
            parts.append(part)
        return parts

    def minimize(self, loss: Tensor, learning_rate: float) -> None:
        self.differentiate(loss)
        self.step(learning_rate)

    def differentiate(self, loss: Tensor) -> None:
        """Replace the gradient. Other optimisers' parameters get none, and cost no time."""
        found = torch.autograd.grad(loss, list(self._parameters.values()), materialize_grads=True)
        for place, gradient in zip(self.gradients.values(), found, strict=True):
            place.copy_(gradient)

    def step(self, learning_rate: float) -> None:
        """Step along the gradient that is already in place."""
        mean, square = self._moments.values()
        options: dict[str, Any] = {"lr": learning_rate, "beta2": self.beta2, "eps": self.epsilon}
        steps = self._steps.add_(1)
        # The operator behind torch's own Adam, whose checks cost as much again as a small step.
        torch._fused_adam_(
            [self.weights], [self.gradient], [mean], [square], [], [steps], **options, **_FIXED
        )

    def is_finite(self) -> bool:
        """A gradient that is not, or whose square is not, shows in one of these two."""
        return math.isfinite(self.weights.sum() + self._moments["square"].sum())

    def state_dict(self) -> dict[str, Any]:
        """Moments by parameter name, so that checkpoints do not depend on the vector's order."""
        return {"steps": self._steps} | {k: self.views(v) for k, v in self._moments.items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._counts.fill_(float(state["steps"]))
        for moment, vector in self._moments.items():
            for name, view in self.views(vector).items():
                view.copy_(state[moment][name])

    def views(self, vector: Tensor) -> dict[str, Tensor]:
        pieces = vector.split_with_sizes([p.numel() for p in self._parameters.values()])
        named = zip(self._parameters.items(), pieces, strict=True)
        return {name: piece.view(parameter.shape) for (name, parameter), piece in named}
