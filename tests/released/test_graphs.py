"""Exported graphs keep the operator patterns that Unity's real importers were seen to run."""

import hashlib
import json
from pathlib import Path

import pytest

from tests.acting.test_export import NETWORKS
from tests.networks.shapes import make_actor
from tiltyard.acting.export import export


def pattern(model):
    """A digest of how each output is computed, whatever the names, weights and order of nodes."""
    known = {each.name: f"weight {list(each.dims)}" for each in model.graph.initializer}
    for node in model.graph.node:
        attributes = sorted(each.SerializeToString().hex() for each in node.attribute)
        text = str([node.op_type, attributes, [known.get(name, name) for name in node.input]])
        for index, name in enumerate(node.output):
            known[name] = hashlib.sha256(f"{text}{index}".encode()).hexdigest()
    outputs = str([(each.name, known[each.name]) for each in model.graph.output])
    return hashlib.sha256(outputs.encode()).hexdigest()[:16]


@pytest.mark.parametrize("squashed", [False, True])
def test_the_proven_graphs_are_unchanged(squashed):
    proven = json.loads(Path(__file__).with_name("graphs.json").read_bytes())
    assert {
        name: pattern(export(make_actor(squashed=squashed, **NETWORKS[name]))) for name in proven
    } == {name: patterns[squashed] for name, patterns in proven.items()}
