# tiltyard train examples/ball_sac.yaml --run-id ball-sac
# The SAC settings of Unity's 3DBall example, on the built-in game of the same shape.
behaviors:
  3DBall:
    trainer_type: sac
    max_steps: 60000
    summary_freq: 12000
    time_horizon: 1000
    hyperparameters:
      buffer_size: 200000
      batch_size: 64
      steps_per_update: 10
      init_entcoef: 0.5
    network_settings:
      normalize: true
      hidden_units: 64
env_settings:
  env_path: game:ball
