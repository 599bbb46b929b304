"""The names of agents and behaviors, as in `Striker?team=1?agent_id=7`."""

from tiltyard.system.installation import explain_missing_names

_SEPARATOR = "?agent_id="


def _behavior_to_agent_id(behavior_name: str, unique_id: int) -> str:
    return f"{behavior_name}{_SEPARATOR}{unique_id}"


def _agent_id_to_behavior(agent_id: str) -> str:
    return agent_id.partition(_SEPARATOR)[0]


def _parse_behavior(full_behavior: str) -> tuple[str, int]:
    """The name and the team."""
    name, _, team = full_behavior.partition("?team=")
    return name, int(team or 0)


__getattr__ = explain_missing_names(
    __name__, ["_unwrap_batch_steps"], "Use UnityParallelEnv, or read get_steps() yourself."
)
