"""Installs and starts SBX and Sample Factory, on the same torch and games as Tiltyard."""

import sys

import sb3
from harness.auto.races import ZOO_RACER
from harness.libraries import install
from harness.runs import Trainer, peer

SBX, SAMPLE_FACTORY = "0.28.0", "2.1.1"


def sbx() -> Trainer:
    jax = ["jax==0.10.2", "jaxlib==0.10.2", "flax==0.12.8", "optax==0.2.9", "tfp-nightly"]
    helpers = ["decorator", "dm-tree", "gast", "opt-einsum", "six", "wrapt"]
    home = install(f"sbx-rl=={SBX}", *jax, *helpers)
    return peer(f"SBX {SBX}", ZOO_RACER, [home, *sb3.trainer().library])


def sample_factory() -> Trainer:
    older = ["numpy==1.26.4", "opencv-python-headless==4.10.0.84"]  # it fails on NumPy 2
    helpers = ["faster-fifo", "signal-slot-mp", "tensorboardx", "threadpoolctl"]
    home = install(f"sample-factory=={SAMPLE_FACTORY}", *older, *helpers)
    racer = [sys.executable, "-m", "harness.auto.sample_factory_racer"]
    return peer(f"Sample Factory {SAMPLE_FACTORY}", racer, [home])
