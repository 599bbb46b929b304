# pip install "gymnasium[box2d]"
# tiltyard train examples/lunarlander.yaml --run-id lunarlander
behaviors:
  LunarLander-v3:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 4096
      num_epoch: 8
      learning_rate: 0.001
      beta: 0.01
      lambd: 0.98
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic: {gamma: 0.999}
    time_horizon: 256
    max_steps: 600000
    summary_freq: 40000
env_settings:
  env_path: gym:LunarLander-v3
  num_envs: 16
