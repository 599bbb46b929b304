# A game that takes half of the run's time.
title: auto on Hopper, 16 copies
target: 1.5
game: [gym:Hopper-v5]
copies: 16
steps: 50000
config:
  behaviors:
    Timed-v0:
      trainer_type: auto
      hyperparameters: { method: on_policy }
