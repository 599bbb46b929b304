# A game that takes 5 ms a step, with the PPO settings of Unity's 3DBall example.
title: 1 player of 12 agents
target: 0.9 # of the ceiling
game: [game:ball, agents=12]
step_delay: 0.005
steps: 30000 # long enough for the second update to finish while the game goes on
config:
  behaviors:
    3DBall:
      trainer_type: ppo
      time_horizon: 1000
      hyperparameters: { batch_size: 64, buffer_size: 12000, beta: 0.001, lambd: 0.99 }
      network_settings: { num_layers: 2, hidden_units: 128, normalize: true }
