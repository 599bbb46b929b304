# Stable-Baselines3's default SAC settings.
title: SAC, Pendulum
target: 3
game: [gym:Pendulum-v1]
steps: 1200
config:
  behaviors:
    Timed-v0:
      trainer_type: sac
      hyperparameters:
        batch_size: 256
        buffer_size: 1000000
        buffer_init_steps: 256 # not its 100: Tiltyard would wait for a whole batch anyway
        learning_rate: 0.0003
        learning_rate_schedule: constant
        tau: 0.005
        steps_per_update: 1
        init_entcoef: 1.0
      network_settings: { num_layers: 2, hidden_units: 256, normalize: false }
      reward_signals:
        extrinsic: { gamma: 0.99 }
