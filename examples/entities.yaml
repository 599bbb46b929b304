# tiltyard train examples/entities.yaml --run-id entities
# A varying number of entities, which the policy reads through attention.
behaviors:
  Entities:
    trainer_type: ppo
    hyperparameters:
      batch_size: 128
      buffer_size: 512
      learning_rate: 0.001
      shared_critic: true
    network_settings:
      hidden_units: 32
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.5
    time_horizon: 8
    max_steps: 15000
    summary_freq: 5000
env_settings:
  env_path: game:entities
  env_args: [agents=64]
