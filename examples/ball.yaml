# tiltyard train examples/ball.yaml --run-id ball
# The PPO settings of Unity's 3DBall example, on the built-in game of the same shape.
behaviors:
  3DBall:
    trainer_type: ppo
    max_steps: 200000
    summary_freq: 12000
    time_horizon: 1000
    hyperparameters:
      buffer_size: 12000
      batch_size: 64
      beta: 0.001
      lambd: 0.99
    network_settings:
      normalize: true
env_settings:
  env_path: game:ball
