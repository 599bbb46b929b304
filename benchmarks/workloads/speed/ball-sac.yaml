# The SAC settings of Unity's 3DBall example, but for the horizon.
title: SAC, 12 agents
target: 8
game: [game:ball, agents=12]
steps: 10000
config:
  behaviors:
    3DBall:
      trainer_type: sac
      time_horizon: 32 # upstream's updates wait for a segment's end, and so fall behind by this
      hyperparameters:
        { batch_size: 64, buffer_size: 200000, steps_per_update: 10, init_entcoef: 0.5 }
      network_settings: { num_layers: 2, hidden_units: 64, normalize: true }
