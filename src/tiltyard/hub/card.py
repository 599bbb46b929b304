"""The model card: the page that the Hub shows for a repository."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from tiltyard.config.files.writer import yaml_text
from tiltyard.config.game_names import is_installed
from tiltyard.config.redaction import REDACTED
from tiltyard.playback.scores import Score
from tiltyard.version import __version__

_TASK = "reinforcement-learning"


def model_card(
    repo_id: str, config: Mapping[str, Any], behaviors: Sequence[str], scores: Sequence[Score]
) -> str:
    """`behaviors` are those that have a model. The first gives the game its name on the Hub."""
    game, run_id = behaviors[0], repo_id.rpartition("/")[2]
    settings = _section(_section(config, "behaviors"), game) or _section(config, "default_settings")
    trainer = str(settings.get("trainer_type", "ppo"))
    env_path = str(_section(config, "env_settings").get("env_path") or "")
    build = " --env YOUR_GAME" * bool(env_path and not is_installed(env_path))
    note = ""
    if arguments := redacted_arguments(config):
        build += f" --env-args {shlex.join(arguments)}"
        note = f"\nPut your own value in the place of each {REDACTED}.\n"
    # The Hub's pages for ML-Agents, such as its in-browser players, find models by these words.
    metadata: dict[str, Any] = {
        "library_name": "ml-agents",
        "tags": [game, f"deep-{_TASK}", _TASK, f"ML-Agents-{game}", "tiltyard"],
    }
    if scores:
        metadata["model-index"] = [{"name": run_id, "results": [*map(_result, scores)]}]
    return f"""\
---
{yaml_text(metadata)}---

# {_plain(game)}, trained with {_plain(trainer)}

This run was shared with Tiltyard {__version__}. Each behavior has an `.onnx` model that Unity
ML-Agents can play, and a folder of checkpoints. `config.json` has the settings.

## Score

{_table(scores) if scores else "The model has not been evaluated."}

## Using it

```sh
mlagents-load-from-hf --repo-id {shlex.quote(repo_id)} --local-dir results
tiltyard evaluate {shlex.quote(run_id)}{build}
tiltyard train --run-id {shlex.quote(run_id)} --resume{build}
```
{note}"""


def redacted_arguments(config: Mapping[str, Any]) -> list[str]:
    """The game's arguments in a shared config, if it lacks any of their values."""
    arguments = _section(config, "env_settings").get("env_args") or ()
    words = arguments.split() if isinstance(arguments, str) else list(map(str, arguments))
    return words if any(REDACTED in word for word in words) else []


def _section(data: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    section = data.get(name)
    return section if isinstance(section, Mapping) else {}


def _result(score: Score) -> dict[str, Any]:
    value = round(score.mean_reward or 0.0, 4)
    return {
        "task": {"type": _TASK, "name": _TASK},
        "dataset": {"type": f"ML-Agents-{score.behavior}", "name": score.behavior},
        "metrics": [{"type": "mean_reward", "name": "mean_reward", "value": value}],
    }


def _table(scores: Sequence[Score]) -> str:
    rows = [("Behavior", "Mean reward", "95% interval", "Episodes"), ("---",) * 4]
    for score in scores:
        interval = "{:.3f} to {:.3f}".format(*score.interval) if score.interval else "none"
        name, mean = _plain(score.behavior), f"{score.mean_reward:.3f}"
        rows.append((name, mean, interval, str(score.episodes)))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _plain(text: str) -> str:
    """Names come from games, and must not be read as Markdown or HTML."""
    return re.sub(r"[^\w .-]|(?<![^\W_])_", lambda match: f"&#{ord(match[0])};", text)
