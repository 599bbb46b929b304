# PPO's settings, budget and published return in RL Baselines3 Zoo:
# https://github.com/DLR-RM/rl-baselines3-zoo, hyperparams/ppo.yml and benchmark.md.
title: CartPole-v1
game: [gym:CartPole-v1]
goal: 500
episodes: 100
steps: 100000
config:
  sbx: PPO
  zoo:
    n_timesteps: 100000
    n_envs: 8
    n_steps: 32
    n_epochs: 20
    batch_size: 256
    gamma: 0.98
    gae_lambda: 0.8
    learning_rate: lin_0.001
    clip_range: lin_0.2
    ent_coef: 0.0
