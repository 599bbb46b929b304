"""The errors that scripts import from here. `UnityEnvironment` holds the connection itself."""

from mlagents_envs.exception import UnityTimeOutException, UnityWorkerInUseException

__all__ = ["UnityTimeOutException", "UnityWorkerInUseException"]


def __getattr__(name: str) -> object:
    if name in ("RpcCommunicator", "UnityToExternalServicerImplementation"):
        raise ImportError(
            f"Tiltyard's mlagents_envs has no {name}. Connect with UnityEnvironment, which takes "
            "base_port, timeout_wait and listen."
        )
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
