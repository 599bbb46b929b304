"""What the training loop needs from any algorithm."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from torch import Tensor

# By TensorBoard tag. Tensors stay tensors, so that an update never waits for its device.
Metrics = dict[str, Tensor | float]
Batch_contra = TypeVar("Batch_contra", contravariant=True)


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Mapping[str, Any], /) -> object: ...


class UpdateResult(NamedTuple):
    metrics: Metrics
    critic_memory: Tensor | None = None  # for the batch's `bootstrap_rows`
    # The part of the update that acting need not wait for. It must be done before the next.
    remainder: Callable[[], Metrics] | None = None


class Learner(Protocol[Batch_contra]):
    critic_memory_size: int
    gradient_steps: int  # since it was built

    def update(self, batch: Batch_contra, step: int) -> UpdateResult:
        """Improve the actor. `step` is the behavior's count of steps, which drives schedules."""

    def parts(self) -> dict[str, Stateful]:
        """All that a checkpoint must hold besides the actor, by name."""
