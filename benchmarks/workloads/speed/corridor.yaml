# The sizes of Unity's Hallway example. Episodes of 100 make both full and padded sequences.
title: PPO with memory
target: 4
game: [game:corridor, agents=16, length=100]
warm_up: 1800 # just past the first update
steps: 19200 # just past the thirteenth
config:
  behaviors:
    Corridor:
      trainer_type: ppo
      time_horizon: 64
      hyperparameters: { batch_size: 128, buffer_size: 1024 }
      network_settings:
        num_layers: 2
        hidden_units: 128
        memory: { sequence_length: 64, memory_size: 128 }
