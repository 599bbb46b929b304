# SAC's settings and budget in RL Baselines3 Zoo, with the goal of pendulum-ppo.yaml:
# https://github.com/DLR-RM/rl-baselines3-zoo, hyperparams/sac.yml.
title: Pendulum-v1
game: [gym:Pendulum-v1]
goal: -172
episodes: 100
steps: 20000
config:
  sbx: SAC
  zoo:
    n_envs: 1
    learning_rate: 0.001
