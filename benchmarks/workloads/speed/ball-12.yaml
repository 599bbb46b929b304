# A typical Unity scene: twelve agents and the PPO settings of Unity's 3DBall example.
title: PPO, 12 agents
target: 6.5
or_of_ceiling: 0.8
game: [game:ball, agents=12]
steps: 40500 # just past the third update, which comes later as episodes lengthen
config:
  behaviors:
    3DBall:
      trainer_type: ppo
      time_horizon: 1000
      hyperparameters: { batch_size: 64, buffer_size: 12000, beta: 0.001, lambd: 0.99 }
      network_settings: { num_layers: 2, hidden_units: 128, normalize: true }
