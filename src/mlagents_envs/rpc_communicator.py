"""The errors that scripts import from here. `UnityEnvironment` holds the connection itself."""

from mlagents_envs.exception import UnityTimeOutException, UnityWorkerInUseException
from tiltyard.system.installation import explain_missing_names

__all__ = ["UnityTimeOutException", "UnityWorkerInUseException"]

__getattr__ = explain_missing_names(
    __name__,
    ("RpcCommunicator", "UnityToExternalServicerImplementation"),
    "Connect with UnityEnvironment, which takes base_port, timeout_wait and listen.",
)
