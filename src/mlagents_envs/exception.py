"""The errors that scripts catch."""


class UnityException(Exception):
    """The base of all the others."""


class UnityEnvironmentException(UnityException):
    """The game could not be started, has exited or has been closed."""


class UnityCommunicationException(UnityException):
    """The game sent something that cannot be used."""


class UnityCommunicatorStoppedException(UnityException):
    """The game is quitting, or Stop was pressed in the Editor."""


class UnityObservationException(UnityException):
    """An observation does not fit its spec."""


class UnityActionException(UnityException):
    """An action, or the name of its behavior, is wrong."""


class UnityTimeOutException(UnityException):
    """The game did not answer within `timeout_wait`."""


class UnitySideChannelException(UnityException):
    """A side channel was given values that it cannot send."""


class UnityPolicyException(UnityException):
    """For a script's own policies. Nothing here raises it."""


class UnityWorkerInUseException(UnityException):
    """The worker's port is taken."""

    def __init__(self, worker_id: int) -> None:
        super().__init__(worker_id)

    def __str__(self) -> str:
        return (
            f"The port of worker {self.args[0]} is in use. Close the environment that has it, "
            "or pass another worker_id or base_port."
        )
