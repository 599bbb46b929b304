# The SAC settings of Unity's 3DBall example.
title: SAC, ball
game: [game:ball, agents=12]
goal: 90
episodes: 24
steps: 120000
config:
  behaviors:
    3DBall:
      trainer_type: sac
      time_horizon: 1000
      hyperparameters:
        { batch_size: 64, buffer_size: 200000, steps_per_update: 10, init_entcoef: 0.5 }
      network_settings: { num_layers: 2, hidden_units: 64, normalize: true }
