# overheads.py adds the number of agents.
title: Cost per step
game: [game:ball]
steps: 400000
config:
  behaviors:
    3DBall:
      trainer_type: ppo
      time_horizon: 16 # so that even the larger crowd leaves few steps unlearned at the end
      hyperparameters: { batch_size: 2048, buffer_size: 20480, beta: 0.001, lambd: 0.99 }
      network_settings: { num_layers: 2, hidden_units: 128, normalize: true }
