title: POCA, rescue
game: [game:rescue, agents=96]
goal: 0.55 # of 0.63
episodes: 384
steps: 100000
config:
  behaviors:
    Rescue:
      trainer_type: poca
      max_steps: 120000 # where the schedules end
      time_horizon: 64
      hyperparameters: { batch_size: 256, buffer_size: 1024, learning_rate: 0.001, beta: 0.1 }
      network_settings: { hidden_units: 32 }
      reward_signals:
        extrinsic: { gamma: 0.95 }
