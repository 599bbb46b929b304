# tiltyard train examples/grid.yaml --run-id grid
# Pixels, action masks and a goal signal, which conditions the last layer through a hypernetwork.
behaviors:
  Grid:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.002
      beta: 0.01
      lambd: 0.9
      shared_critic: true
    network_settings:
      hidden_units: 32
      vis_encode_type: simple
      goal_conditioning_type: hyper
    reward_signals:
      extrinsic:
        gamma: 0.9
    time_horizon: 16
    max_steps: 60000
    summary_freq: 10000
env_settings:
  env_path: game:grid
  env_args: [agents=64]
