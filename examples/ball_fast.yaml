# tiltyard train examples/ball_fast.yaml --run-id ball-fast
# Tuned for the clock. A step costs little more for 32 agents than for 12, and updates are small.
behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 512
      buffer_size: 1536
      learning_rate: 0.006
      beta: 0.001
    network_settings:
      normalize: true
      hidden_units: 32
    reward_signals:
      extrinsic: {gamma: 0.95}
    time_horizon: 32
    max_steps: 100000
    summary_freq: 10000
env_settings:
  env_path: game:ball
  env_args: [agents=32]
