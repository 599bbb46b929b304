# PPO's settings, budget and published return for HalfCheetah-v3 in RL Baselines3 Zoo:
# https://github.com/DLR-RM/rl-baselines3-zoo, hyperparams/ppo.yml and benchmark.md.
title: HalfCheetah-v5
game: [gym:HalfCheetah-v5]
goal: 5819
episodes: 20
steps: 1000000
target: 3
config:
  zoo:
    n_envs: 1
    normalize: true
    n_steps: 512
    n_epochs: 20
    batch_size: 64
    gamma: 0.98
    gae_lambda: 0.92
    learning_rate: 2.0633e-5
    clip_range: 0.1
    max_grad_norm: 0.8
    ent_coef: 0.000401762
    vf_coef: 0.58096
    policy_kwargs: { net_arch: [256, 256], activation_fn: ReLU, ortho_init: false, log_std_init: -2 }
