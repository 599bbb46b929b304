# A scene with many training areas, and the larger batches that suit it.
title: PPO, 256 agents
target: 20
game: [game:ball, agents=256]
steps: 135000 # just past the sixth update
config:
  behaviors:
    3DBall:
      trainer_type: ppo
      time_horizon: 64
      hyperparameters: { batch_size: 2048, buffer_size: 20480, beta: 0.001, lambd: 0.99 }
      network_settings: { num_layers: 2, hidden_units: 128, normalize: true }
