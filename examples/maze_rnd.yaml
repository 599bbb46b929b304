# tiltyard train examples/maze_rnd.yaml --run-id maze_rnd
# Unfamiliar cells earn a bonus, which draws the agent on to the exit.
behaviors:
  Maze:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.001
      beta: 0.05
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.95
      rnd:
        gamma: 0.9
        strength: 1
        learning_rate: 0.003
        network_settings: {hidden_units: 32, num_layers: 1}
    time_horizon: 20
    max_steps: 200000
    summary_freq: 20000

env_settings:
  env_path: game:maze
  env_args: [agents=32]
