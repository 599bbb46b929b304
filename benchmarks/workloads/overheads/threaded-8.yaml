# Eight of threaded-1's players, with larger batches.
title: 8 players of 12 agents
target: 0.7 # of the ceiling
game: [game:ball, agents=12]
copies: 8
step_delay: 0.005
steps: 96000
config:
  behaviors:
    3DBall:
      trainer_type: ppo
      time_horizon: 1000
      hyperparameters: { batch_size: 2048, buffer_size: 12000, beta: 0.001, lambd: 0.99 }
      network_settings: { num_layers: 2, hidden_units: 128, normalize: true }
