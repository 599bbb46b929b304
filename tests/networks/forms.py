"""The one test that every block needs: its torch and ONNX forms agree."""

import torch

from tiltyard.acting.unity_rules import OPERATORS
from tiltyard.devices.runtime import open_session
from tiltyard.networks.ops.onnx_ops import BATCH, OnnxOps


def assert_forms_agree(block, *inputs):
    """`block.compute(ops, *inputs)` must give one value. Its weights are disturbed first."""
    torch.manual_seed(0)
    for parameter in block.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    expected = block(*inputs)

    graph = OnnxOps()
    names = [graph.input(f"x{index}", [BATCH, *x.shape[1:]]) for index, x in enumerate(inputs)]
    graph.output("y", block.compute(graph, *names), [BATCH, *expected.shape[1:]])
    assert {node.op_type for node in graph.model().graph.node} <= OPERATORS
    feed = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
    (found,) = open_session(graph.model()).run(["y"], feed)
    torch.testing.assert_close(torch.from_numpy(found), expected.detach())
