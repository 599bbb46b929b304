# From the repository's root: tiltyard train tests/envs/robot.yaml --run-id robot
# The best return is 1. The entropy that SAC keeps in its actions costs about 0.06 of that.
behaviors:
  Robot-v0:
    trainer_type: sac
    hyperparameters:
      batch_size: 64
      learning_rate: 0.003
      learning_rate_schedule: linear
      tau: 0.1
      init_entcoef: 0.02
      steps_per_update: 8
    network_settings:
      hidden_units: 64
      # The arm's reward has a sharp peak. With swish, Q rounds it off and the arm overshoots.
      activation: relu
    reward_signals:
      extrinsic: {gamma: 0.5}
    max_steps: 8000
    summary_freq: 1000
env_settings:
  env_path: gym:tests.envs.robot:Robot-v0
  num_envs: 16
