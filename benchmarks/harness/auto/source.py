"""A digest of the source that can change what one of `auto`'s methods learns from Gymnasium."""

import ast
import hashlib
from pathlib import Path

import tiltyard

SOURCE = Path(tiltyard.__file__).parent

# All else counts, so that a new or renamed file costs a run and never leaves a stale result.
UNRELATED = (
    *(
        "cli",
        "diagnosis",
        "experiments",
        "playback",
        "reports",
        "runs",
        "tools",
        "transfer",
        "wrappers",
    ),
    *("cluster.py", "console.py", "errors.py", "version.py"),
    *("config/files", "config/legacy", "config/notices.py", "config/problems.py"),
    *("config/sections/experiments.py", "training/monitors", "training/results.py"),
    *("envs/games", "envs/pettingzoo", "envs/remote", "envs/unity"),
    *("training/curriculum.py", "training/league.py", "training/self_play.py"),
    *("learners/cloning.py", "learners/ppo.py", "learners/sac.py"),
    *(f"learners/rewards/{name}.py" for name in ("curiosity", "gail", "rnd")),
)
OWN_FILES = {
    "on_policy": (
        *(f"learners/auto/{name}.py" for name in ("on_policy", "joint_policy", "value_scale")),
        "experience/rollouts.py",
    ),
    "off_policy": (
        *(f"learners/auto/{name}.py" for name in ("off_policy", "actor_critic", "distributional")),
        *("experience/n_step.py", "experience/replay.py", "learners/fast/sac.py"),
    ),
}


def digest(method: str, source: Path = SOURCE) -> str:
    """Comments, docstrings and layout do not count, nor does the other method's own code."""
    (other,) = OWN_FILES.keys() - {method}
    left_out = [source / name for name in (*UNRELATED, *OWN_FILES[other])]
    total = hashlib.sha256()
    for path in sorted(source.rglob("*.py")):
        if not any(path.is_relative_to(each) for each in left_out):
            tree = _Pruner(f"_for_{other}").visit(ast.parse(path.read_bytes()))
            total.update(ast.dump(tree).encode())
    return total.hexdigest()[:16]


class _Pruner(ast.NodeTransformer):
    """Removes docstrings, and the function that chooses the other method's settings."""

    def __init__(self, function: str) -> None:
        self._function = function

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST | None:
        return None if node.name == self._function else self.generic_visit(node)
