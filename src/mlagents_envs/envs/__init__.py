"""A `UnityEnvironment` behind the interfaces of Gymnasium and PettingZoo."""
