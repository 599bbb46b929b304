"""Installs the wheel in a new environment, and runs the manual's script and a training there."""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
CONFIG = """
behaviors:
  3DBall: {trainer_type: ppo, max_steps: 3000, hyperparameters: {buffer_size: 1024}}
"""


def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        scripts = folder / "env" / ("Scripts" if os.name == "nt" else "bin")
        variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

        def run(program: str, *arguments: str | Path) -> None:
            if subprocess.run(
                [scripts / program, *arguments], cwd=folder, env=variables
            ).returncode:
                sys.exit(f"{program} failed, for the reason above.")

        venv.create(folder / "env", with_pip=True)
        run("pip", "wheel", "--quiet", "--no-deps", ROOT)
        (wheel,) = folder.glob("*.whl")
        run("pip", "install", "--quiet", "--constraint", ROOT / "constraints.txt", wheel)

        page = (ROOT / "docs" / "unity-in-python.md").read_text("utf-8")
        (script,) = re.findall(r"```python\n(from mlagents_envs.*?)```", page, re.DOTALL)
        game = f"{str(scripts / 'tiltyard-player')!r}, additional_args=['game:ball']"
        checks = "import sys; assert 'torch' not in sys.modules; assert episodes > 0"
        run("python", "-c", script.replace('"Builds/Game"', game) + checks)

        (folder / "config.yaml").write_text(CONFIG, "utf-8")
        build = ["--env", scripts / "tiltyard-player", "--env-args", "game:ball"]
        run("mlagents-learn", "config.yaml", "--run-id", "ball", *build)
        run("tiltyard", "evaluate", "ball", "--episodes", "5")
        run("mlagents-push-to-hf", "--help")
    print("The installed wheel works.")


if __name__ == "__main__":
    main()
