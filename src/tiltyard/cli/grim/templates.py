"""What a new file starts with."""

OPTIONS = {
    "trainer-config-path": "",
    "--run-id": "TRAINING_RUN",
    "--timestamp": False,
    "--force": "",
    "--initialize-from": "",
    "--inference": False,
    "--export-path": "",
    "--keep-checkpoints": "",
    "--env": "",
    "--env-args": [],
    "--num-envs": "",
    "--base-port": "",
    "--seed": "",
    "--docker-target-name": "",
    "--no-graphics": False,
    "--width": 320,
    "--height": 240,
    "--quality-level": "",
    "--time-scale": "",
    "--target-frame-rate": "",
    "--cpu": False,
    "--multi-gpu": False,
    "--debug": False,
}

SEARCH = {
    "behavior_name": "BEHAVIOR_NAME",
    "search_parameters": {
        "hyperparameters.batch_size": [512, 5120],
        "hyperparameters.beta": [1e-4, 1e-2],
        "hyperparameters.buffer_size_multiple": [4, 10],
        "hyperparameters.epsilon": [0.1, 0.3],
        "hyperparameters.lambd": [0.9, 0.95],
        "hyperparameters.num_epoch": [3, 10],
        "hyperparameters.learning_rate": [1e-5, 1e-3],
        "network_settings.hidden_units": [32, 512],
        "network_settings.num_layers": [1, 3],
        "network_settings.memory.memory_size": [64, 512],
        "network_settings.memory.sequence_length": [4, 128],
        "max_steps": [500_000, 10_000_000],
        "time_horizon": [32, 2048],
        "reward_signals.extrinsic.gamma": [0.98, 0.99],
    },
}

CURRICULUM = {
    "measure": "progress",
    "thresholds": [0.25, 0.5],
    "min_lesson_length": 100,
    "signal_smoothing": True,
    "parameters": {"PARAMETER_NAME": [1.0, 2.0, 3.0]},
}

TRAINER_CONFIG = """\
# `tiltyard check` on this file shows every other setting, and any mistakes.
behaviors:
  BEHAVIOR_NAME:  # as in the agent's Behavior Parameters
    trainer_type: ppo
    max_steps: 500000
    time_horizon: 64
    summary_freq: 10000
    hyperparameters:
      batch_size: 1024
      buffer_size: 10240
      learning_rate: 3.0e-4
      beta: 5.0e-3
      epsilon: 0.2
      lambd: 0.95
      num_epoch: 3
    network_settings:
      normalize: false
      hidden_units: 128
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.99
        strength: 1.0
"""
