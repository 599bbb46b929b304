# PPO's settings and budget for InvertedPendulum-v2 in RL Baselines3 Zoo, with the goal of
# invertedpendulum-appo.yaml: https://github.com/DLR-RM/rl-baselines3-zoo, hyperparams/ppo.yml.
title: InvertedPendulum-v5
game: [gym:InvertedPendulum-v5]
goal: 1000
episodes: 20
steps: 1000000
config:
  sbx: PPO
  zoo:
    n_envs: 1
    normalize: true
    n_steps: 32
    n_epochs: 5
    batch_size: 64
    gamma: 0.999
    gae_lambda: 0.9
    learning_rate: 0.000222425
    clip_range: 0.4
    max_grad_norm: 0.3
    ent_coef: 1.37976e-7
    vf_coef: 0.19816
