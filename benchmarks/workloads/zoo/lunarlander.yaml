# PPO's settings, budget and published return for LunarLander-v2 in RL Baselines3 Zoo:
# https://github.com/DLR-RM/rl-baselines3-zoo, hyperparams/ppo.yml and benchmark.md.
title: LunarLander-v3
game: [gym:LunarLander-v3]
goal: 242
episodes: 100
steps: 1000000
target: 3
config:
  zoo:
    n_envs: 16
    n_steps: 1024
    n_epochs: 4
    batch_size: 64
    gamma: 0.999
    gae_lambda: 0.98
    ent_coef: 0.01
