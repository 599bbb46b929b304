# Settings that barely learn, and a search that finds better ones:
#   tiltyard search examples/ball_search.yaml --run-id tuned --jobs 2
env_settings:
  env_path: game:ball
  env_args: [agents=32]

behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 2048
      buffer_size: 20480
      learning_rate: 1.0e-5
    network_settings:
      normalize: true
      hidden_units: 64
    max_steps: 150000
    summary_freq: 10000

search:
  method: bayesian
  trials: 24
  objective: {episodes: 32}  # one for each agent, since good episodes are long
  parameters:
    hyperparameters.learning_rate: {low: 1.0e-5, high: 1.0e-1, log: true}
    hyperparameters.batch_size: {low: 128, high: 4096, log: true}
    hyperparameters.buffer_size_multiple: {low: 2, high: 20}
    hyperparameters.beta: {low: 1.0e-4, high: 0.3, log: true}
    reward_signals.extrinsic.gamma: [0.8, 0.95, 0.99]
