# Learn to swing the pendulum up with no reward but that for resembling a recording.
#
#   tiltyard train examples/pendulum.yaml --run-id pendulum
#   tiltyard record pendulum --env gym:Pendulum-v1 --episodes 50 -o pendulum.demo
#   tiltyard train examples/pendulum_gail.yaml --run-id gail
behaviors:
  Pendulum-v1:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      num_epoch: 6
      learning_rate: 0.003
      beta: 0.001
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      gail:
        demo_path: pendulum.demo
        gamma: 0.95
        learning_rate: 0.001
        use_actions: true
        network_settings:
          hidden_units: 64
    max_steps: 120000
    summary_freq: 10000

env_settings:
  env_path: gym:Pendulum-v1
  num_envs: 16
