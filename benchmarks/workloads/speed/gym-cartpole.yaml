# Stable-Baselines3's default PPO settings, on eight environments.
title: PPO, CartPole
target: 6
game: [gym:CartPole-v1]
copies: 8
steps: 50500 # just past the third update
config:
  behaviors:
    Timed-v0:
      trainer_type: ppo
      time_horizon: 64
      hyperparameters:
        batch_size: 64
        buffer_size: 16384
        num_epoch: 10
        learning_rate: 0.0003
        learning_rate_schedule: constant
        beta: 0.0
        epsilon: 0.2
        lambd: 0.95
      network_settings: { num_layers: 2, hidden_units: 64, normalize: false }
      reward_signals:
        extrinsic: { gamma: 0.99 }
