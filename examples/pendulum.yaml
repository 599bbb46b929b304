# tiltyard train examples/pendulum.yaml --run-id pendulum
behaviors:
  Pendulum-v1:
    trainer_type: sac
    hyperparameters:
      batch_size: 128
      buffer_size: 20000
      buffer_init_steps: 500
      learning_rate: 0.002
      learning_rate_schedule: linear
      tau: 0.02
      init_entcoef: 0.2
      steps_per_update: 1
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.98
    max_steps: 10000
    summary_freq: 2000
env_settings:
  env_path: gym:Pendulum-v1
