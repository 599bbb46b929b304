# tiltyard train examples/ball_fast.yaml --run-id ball-fast
# Tuned for the clock. A step costs nearly the same for many agents as for few, so there are many.
behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 512
      buffer_size: 4096
      learning_rate: 0.003
      beta: 0.001
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic: {gamma: 0.95}
    time_horizon: 32
    max_steps: 150000
    summary_freq: 15000
env_settings:
  env_path: game:ball
  env_args: [agents=64]
