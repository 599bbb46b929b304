# PPO's settings, budget and published return in RL Baselines3 Zoo:
# https://github.com/DLR-RM/rl-baselines3-zoo, hyperparams/ppo.yml and benchmark.md.
title: Pendulum-v1
game: [gym:Pendulum-v1]
goal: -172
episodes: 100
steps: 100000
config:
  sbx: PPO
  zoo:
    n_envs: 4
    n_steps: 1024
    n_epochs: 10
    gamma: 0.9
    gae_lambda: 0.95
    learning_rate: 0.001
    clip_range: 0.2
    ent_coef: 0.0
    use_sde: true
    sde_sample_freq: 4
