# Eight agents that see 64×84 PNG images, with small and frequent updates.
title: PPO, camera
target: 4
or_of_ceiling: 0.8
game: [stand-in:camera]
warm_up: 400 # just past the first update
steps: 5260 # twenty more
config:
  behaviors:
    StandIn:
      trainer_type: ppo
      time_horizon: 5
      hyperparameters: { batch_size: 32, buffer_size: 256 }
      network_settings: { num_layers: 1, hidden_units: 128, vis_encode_type: simple }
