# Eight matches of two against two, with POCA's default sizes. Steps count both teams.
title: POCA with self-play
target: 6
game: [stand-in:teams]
warm_up: 22400 # just past the first update
steps: 62600 # just past the fourth
config:
  behaviors:
    StandIn:
      trainer_type: poca
      time_horizon: 64
      hyperparameters: { batch_size: 1024, buffer_size: 10240 }
      network_settings: { num_layers: 2, hidden_units: 128 }
      self_play: { save_steps: 4000, swap_steps: 2000, team_change: 100000 }
