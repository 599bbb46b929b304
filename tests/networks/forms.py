"""The one test that every block needs: its torch, ONNX and fast forms agree."""

import torch

from tiltyard.acting.unity_rules import OPERATORS
from tiltyard.devices.runtime import open_session
from tiltyard.networks.ops.fast_ops import FastOps
from tiltyard.networks.ops.onnx_ops import BATCH, OnnxOps


def assert_forms_agree(block, *inputs, has_fast_form=True):
    """`block.compute(ops, *inputs)` must give one value. Its weights are disturbed first."""
    torch.manual_seed(0)
    parameters = list(block.parameters())
    for parameter in parameters:
        parameter.data += 0.3 * torch.randn_like(parameter)
        parameter.grad = torch.full_like(parameter, torch.nan)
    leaves = [x.clone().requires_grad_() for x in inputs]
    expected = block(*leaves)

    graph = OnnxOps()
    names = [graph.input(f"x{index}", [BATCH, *x.shape[1:]]) for index, x in enumerate(inputs)]
    graph.output("y", block.compute(graph, *names), [BATCH, *expected.shape[1:]])
    assert {node.op_type for node in graph.model().graph.node} <= OPERATORS
    feed = {name: x.numpy() for name, x in zip(names, inputs, strict=True)}
    (found,) = open_session(graph.model()).run(["y"], feed)
    torch.testing.assert_close(torch.from_numpy(found), expected.detach())

    if has_fast_form:
        slope = torch.randn_like(expected)
        gradients = torch.autograd.grad(expected, [*leaves, *parameters], slope)
        fast = FastOps(lambda ops, *x: [block.compute(ops, *x)], len(inputs))
        with torch.inference_mode():
            (found,), tape = fast.forward(*inputs)
            fast.backward(tape, slope)
            to_inputs = fast.backward(fast.forward(*inputs)[1], slope, to_inputs=True)
        torch.testing.assert_close(found, expected.detach())
        torch.testing.assert_close([*to_inputs, *(p.grad for p in parameters)], list(gradients))
