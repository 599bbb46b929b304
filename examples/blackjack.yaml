# tiltyard train examples/blackjack.yaml --run-id blackjack
# The observation is a Tuple of three Discrete spaces. Perfect play scores about -0.04.
behaviors:
  Blackjack-v1:
    trainer_type: sac
    hyperparameters:
      batch_size: 256
      buffer_size: 100000
      learning_rate: 0.002
      learning_rate_schedule: linear
      init_entcoef: 0.05
      tau: 0.05
      steps_per_update: 64
    network_settings:
      hidden_units: 32
    max_steps: 60000
    summary_freq: 10000
env_settings:
  env_path: gym:Blackjack-v1
  num_envs: 32
