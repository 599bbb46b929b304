"""The flags of a training run, for the command line and `load_settings` alike.

This module imports nothing heavy, so that `--help` is instant.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Flag:
    name: str  # as a keyword argument
    keys: tuple[str, ...]  # the setting that it overrides, if any
    kind: type  # bool is a switch, and list takes the rest of the line
    help: str  # deprecated flags have none
    metavar: str | None = None
    in_mlagents: bool = True
    today: str = ""  # what to tell those who still type an old flag


def spelling(name: str) -> str:
    """A flag's name as it is typed."""
    return "--" + name.replace("_", "-")


EVERY_BEHAVIOR = ("behaviors", "*")
_NO_EFFECT = "no longer has any effect. Leave it out."
_NOW_PARAMETERS = (
    "is now environment_parameters, in the config. `tiltyard upgrade-config` moves it there."
)


def _removed(name: str, kind: type, today: str, keys: tuple[str, ...] = ()) -> Flag:
    """A flag that ML-Agents has dropped, but that older scripts and tutorials still use."""
    return Flag(name, keys, kind, "", in_mlagents=False, today=today)


# fmt: off
FLAGS = {flag.name: flag for flag in (
    Flag("run_id", ("checkpoint_settings", "run_id"), str,
         "name of the run's folder (default: ppo)", "ID"),
    Flag("results_dir", ("checkpoint_settings", "results_dir"), str,
         "folder that holds runs (default: results)", "DIR"),
    Flag("resume", ("checkpoint_settings", "resume"), bool,
         "continue the run from its last checkpoint"),
    Flag("resume_if_exists", ("checkpoint_settings", "resume_if_exists"), bool,
         "resume if the run exists, and start it if not", in_mlagents=False),
    Flag("resume_from", ("checkpoint_settings", "resume_from"), str,
         "resume from an earlier checkpoint: its step, or best", "STEP", in_mlagents=False),
    Flag("force", ("checkpoint_settings", "force"), bool,
         "overwrite a run of the same name"),
    Flag("initialize_from", ("checkpoint_settings", "initialize_from"), str,
         "start from another run's weights", "ID"),
    Flag("inference", ("checkpoint_settings", "inference"), bool,
         "play without learning; use with --resume or --initialize-from"),
    Flag("lesson", ("checkpoint_settings", "lesson"), int,
         "start every curriculum at this lesson, counted from 0", "N", in_mlagents=False),
    Flag("timestamp", ("checkpoint_settings", "timestamp"), bool,
         "append the date and time to the run id", in_mlagents=False),
    Flag("export_path", ("checkpoint_settings", "export_path"), str,
         "copy the final models to this folder", "DIR", in_mlagents=False),
    Flag("checkpoint_every", ("checkpoint_settings", "checkpoint_every"), str,
         "longest time between checkpoints (default: 10m)", "TIME", in_mlagents=False),
    Flag("wandb", ("checkpoint_settings", "wandb"), str,
         "also send statistics to this Weights & Biases project", "PROJECT", in_mlagents=False),
    Flag("mlflow", ("checkpoint_settings", "mlflow"), str,
         "also send statistics to this MLflow experiment", "EXPERIMENT", in_mlagents=False),
    Flag("env", ("env_settings", "env_path"), str,
         "a Unity build, game:NAME, gym:ID or pettingzoo:MODULE (default: the Editor)"),
    Flag("env_args", ("env_settings", "env_args"), list,
         "pass the rest of the line to the build"),
    Flag("base_port", ("env_settings", "base_port"), int,
         "the first build's port (default: free ports)", "PORT"),
    Flag("listen", ("env_settings", "listen"), str,
         "accept games on this address (default: this machine only)", "ADDRESS",
         in_mlagents=False),
    Flag("num_envs", ("env_settings", "num_envs"), int,
         "copies of the game to run at once (default: 1, or chosen by auto)", "N"),
    Flag("num_areas", ("env_settings", "num_areas"), int,
         "training areas in each copy (default: 1)", "N"),
    Flag("env_workers", ("env_settings", "env_workers"), int,
         "processes for a Python game's copies; 0 uses the trainer's (default: by its speed)", "N",
         in_mlagents=False),
    Flag("collectors", ("env_settings", "collectors"), int,
         "processes that play while the trainer learns; 0 has none (default: auto chooses)", "N",
         in_mlagents=False),
    Flag("seed", ("env_settings", "seed"), int,
         "seed for the trainer and the games; -1 draws one (default: -1)", "N"),
    Flag("timeout_wait", ("env_settings", "timeout_wait"), int,
         "how long to wait for a build (default: 60)", "SECONDS"),
    Flag("max_lifetime_restarts", ("env_settings", "max_lifetime_restarts"), int,
         "restarts allowed for each copy; -1 is unlimited (default: 10)", "N"),
    Flag("restarts_rate_limit_n", ("env_settings", "restarts_rate_limit_n"), int,
         "restarts allowed within one period; -1 is unlimited (default: 1)", "N"),
    Flag("restarts_rate_limit_period_s", ("env_settings", "restarts_rate_limit_period_s"), int,
         "that period (default: 60)", "SECONDS"),
    Flag("image_layout", ("env_settings", "image_layout"), str,
         "true order of uncompressed images: auto, chw or hwc (default: auto)", "ORDER",
         in_mlagents=False),
    Flag("on_nan", ("env_settings", "on_nan"), str,
         "when the game sends NaN: drop the episode, or stop (default: drop)", "ACTION",
         in_mlagents=False),
    Flag("send_analytics", ("env_settings", "send_analytics"), bool,
         "also send the run's analytics events to Unity", in_mlagents=False),
    Flag("width", ("engine_settings", "width"), int,
         "window width (default: 84)", "PIXELS"),
    Flag("height", ("engine_settings", "height"), int,
         "window height (default: 84)", "PIXELS"),
    Flag("quality_level", ("engine_settings", "quality_level"), int,
         "Unity's quality level (default: 5)", "N"),
    Flag("time_scale", ("engine_settings", "time_scale"), float,
         "game speed, relative to real time (default: 20)", "FACTOR"),
    Flag("target_frame_rate", ("engine_settings", "target_frame_rate"), int,
         "cap on frames per second; -1 is none (default: -1)", "FPS"),
    Flag("capture_frame_rate", ("engine_settings", "capture_frame_rate"), int,
         "frames in each second of game time (default: 60)", "FPS"),
    Flag("no_graphics", ("engine_settings", "no_graphics"), bool,
         "run builds without rendering; not for camera sensors"),
    Flag("no_graphics_monitor", ("engine_settings", "no_graphics_monitor"), bool,
         "render only the first build"),
    Flag("torch_device", ("torch_settings", "device"), str,
         "cpu, cuda, cuda:N, mps, xpu or xpu:N (default: chosen for you)", "DEVICE"),
    Flag("buffer_device", (*EVERY_BEHAVIOR, "hyperparameters", "buffer_device"), str,
         "home of the replay buffer: auto, cpu, cuda, cuda:N, mps or disk (default: auto)",
         "DEVICE", in_mlagents=False),
    Flag("deterministic", (*EVERY_BEHAVIOR, "network_settings", "deterministic"), bool,
         "take the likeliest action instead of sampling one"),
    Flag("smooth", (*EVERY_BEHAVIOR, "smooth"), bool,
         "learn to change actions less, as far as the score allows", in_mlagents=False),
    Flag("max_steps", (*EVERY_BEHAVIOR, "max_steps"), str,
         "train each behavior for this many steps", "N", in_mlagents=False),
    Flag("target_reward", (*EVERY_BEHAVIOR, "objective", "target"), float,
         "stop once the score reaches this", "SCORE", in_mlagents=False),
    Flag("patience", (*EVERY_BEHAVIOR, "objective", "patience"), str,
         "stop after this many steps without a better score", "STEPS", in_mlagents=False),
    Flag("time_limit", ("checkpoint_settings", "time_limit"), str,
         "save and stop after this long, as in 90m or 8h", "TIME", in_mlagents=False),
    Flag("num_runs", ("experiment_settings", "num_runs"), int,
         "independent runs to train, each with its own seed (default: 1)", "N", in_mlagents=False),
    Flag("jobs", ("experiment_settings", "jobs"), int,
         "runs or trials at once (default: all runs, or one trial)", "N", in_mlagents=False),
    Flag("multi_gpu", ("experiment_settings", "multi_gpu"), bool,
         "spread runs and trials over the visible GPUs", in_mlagents=False),
    Flag("ray", ("experiment_settings", "ray"), str,
         "put runs and trials, or one run's players, on this Ray cluster", "ADDRESS",
         in_mlagents=False),
    Flag("ray_cpus", ("experiment_settings", "ray_cpus"), float,
         "CPUs to ask Ray for, for each of those (default: 1)", "N", in_mlagents=False),
    Flag("ray_gpus", ("experiment_settings", "ray_gpus"), float,
         "GPUs to ask Ray for, for each of those (default: 0)", "N", in_mlagents=False),
    Flag("debug", ("debug",), bool,
         "log in detail, and show tracebacks"),
    Flag("load", (), bool, "", today="is now --resume."),
    Flag("train", (), bool, "", today="is not needed: training is the default."),
    Flag("torch", (), bool, "", today=_NO_EFFECT),
    Flag("tensorflow", (), bool, "", today=_NO_EFFECT),
    _removed("slow", bool,
             "is now --time-scale 1 --width 1280 --height 720 --target-frame-rate 60."),
    _removed("cpu", bool, "is now --torch-device cpu."),
    _removed("worker_id", int, "N is now --base-port 5005+N. Without either, ports are chosen."),
    _removed("save_freq", int, "is now each behavior's checkpoint_interval, in the config.",
             (*EVERY_BEHAVIOR, "checkpoint_interval")),
    _removed("keep_checkpoints", int, "is now each behavior's keep_checkpoints, in the config.",
             (*EVERY_BEHAVIOR, "keep_checkpoints")),
    _removed("curriculum", str, _NOW_PARAMETERS),
    _removed("sampler", str, _NOW_PARAMETERS),
    _removed("docker_target_name", str,
             "is ignored. Give --env and --results-dir their paths within the container."),
    _removed("log_filename", str, "is ignored. To keep the log, redirect the output to a file."),
)}
# fmt: on
