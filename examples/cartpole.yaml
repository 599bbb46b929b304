# tiltyard train examples/cartpole.yaml --run-id cartpole
behaviors:
  CartPole-v1:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 2048
      learning_rate: 0.001
      beta: 0.001
      num_epoch: 8
    network_settings:
      normalize: true
      hidden_units: 64
    time_horizon: 64
    max_steps: 100000
    summary_freq: 10000
env_settings:
  env_path: gym:CartPole-v1
  num_envs: 8
