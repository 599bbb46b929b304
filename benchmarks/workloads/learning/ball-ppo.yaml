# The PPO settings of Unity's 3DBall example. Upstream's runs are also its entry in the race.
title: PPO, ball
game: [game:ball, agents=12]
goal: 90
episodes: 24
steps: 300000
config:
  behaviors:
    3DBall:
      trainer_type: ppo
      max_steps: 500000 # where the schedules end
      time_horizon: 1000
      hyperparameters: { batch_size: 64, buffer_size: 12000, beta: 0.001, lambd: 0.99 }
      network_settings: { num_layers: 2, hidden_units: 128, normalize: true }
