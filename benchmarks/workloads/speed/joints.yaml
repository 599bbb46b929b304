# Ten agents with 158 observations and 20 actions, where the arithmetic dominates.
title: PPO, 3×512 network
target: 4
target_with_bfloat16: 6
game: [stand-in:joints]
steps: 64000 # just past the third update
config:
  behaviors:
    StandIn:
      trainer_type: ppo
      time_horizon: 1000
      hyperparameters: { batch_size: 2048, buffer_size: 20480 }
      network_settings: { num_layers: 3, hidden_units: 512, normalize: true }
