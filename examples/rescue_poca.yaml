# tiltyard train examples/rescue_poca.yaml --run-id rescue_poca
# One of a crew must stay behind to save the rest. With trainer_type: ppo, nobody volunteers.
behaviors:
  Rescue:
    trainer_type: poca
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.001
      beta: 0.1  # keeps volunteers coming until the critic has learned their worth
    network_settings:
      hidden_units: 32
    reward_signals:
      extrinsic:
        gamma: 0.95
    max_steps: 60000
    summary_freq: 10000

env_settings:
  env_path: game:rescue
  env_args: [agents=96]
