"""Players that say what a test tells them to."""

import threading

import grpc
import numpy as np

from tiltyard.envs.unity.protocol import schema

OK = {"status": 200}
READY = schema.UnityMessage(header=OK).SerializeToString()
QUIT = schema.UnityMessage(header={"status": 400}).SerializeToString()
TWO_FLOATS = {"action_spec": {"num_continuous_actions": 2}}


def hello(package="4.0.0", protocol="1.5.0", **capabilities):
    versions = {"package_version": package, "communication_version": protocol}
    output = {"rl_initialization_output": versions | {"capabilities": capabilities}}
    return schema.UnityMessage(header=OK, unity_output=output).SerializeToString()


def floats(values, **fields):
    values = np.asarray(values, "<f4")
    return {"shape": values.shape, "float_data": {"data": values.tobytes()}} | fields


def agent(id, *observations, **fields):
    """A record that observes its own id, unless told otherwise."""
    return {"id": id, "observations": observations or [floats([id])]} | fields


def step(agents, *, brain=TWO_FLOATS, side_channel=b""):
    """`agents` is a list of records for `B?team=0`, or such lists by key."""
    agents = agents if isinstance(agents, dict) else {"B?team=0": agents}
    entries = [{"key": key, "value": {"value": records}} for key, records in agents.items()]
    output = {"rl_output": {"agent_infos": entries, "side_channel": side_channel}}
    if brain:
        brains = [{"brain_name": key} | brain for key in agents]
        output["rl_initialization_output"] = {"brain_parameters": brains}
    return schema.UnityMessage(header=OK, unity_output=output).SerializeToString()


def dial(port, host="127.0.0.1"):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(f"{host}:{port}", options=options)


def actions_in(reply):
    """{key: [(continuous, discrete) for each agent]}, leaving out keys with no agent."""
    return {
        entry.key: [
            (np.frombuffer(each.continuous_actions, "<f4").tolist(), list(each.discrete_actions))
            for each in entry.value.value
        ]
        for entry in reply.unity_input.rl_input.agent_actions
        if entry.value.value
    }


class ScriptedPlayer:
    """Makes its calls in order, on a thread, and keeps the replies."""

    def __init__(self, port, requests, host="127.0.0.1"):
        self._replies = []
        self._thread = threading.Thread(target=self._run, args=(port, requests, host), daemon=True)
        self._thread.start()

    def replies(self):
        self._thread.join(20)
        assert not self._thread.is_alive(), "a call is still unanswered"
        return self._replies

    def _run(self, port, requests, host):
        with dial(port, host) as channel:
            exchange = channel.unary_unary(schema.METHOD_PATH)
            for request in requests:
                try:
                    self._replies.append(schema.UnityMessage.FromString(exchange(request)))
                except grpc.RpcError:
                    return
