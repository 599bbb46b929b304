# tiltyard train examples/duel_self_play.yaml --run-id duel_self_play
# The mean reward falls back to 0 as the opponents catch up. Watch the ELO instead.
behaviors:
  Duel:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 4096
      learning_rate: 0.002
    network_settings:
      hidden_units: 64
    reward_signals:
      extrinsic:
        gamma: 0.9
    self_play:
      save_steps: 20000
      swap_steps: 5000
      team_change: 100000
    max_steps: 400000
    summary_freq: 40000
    checkpoint_interval: 20000
    keep_checkpoints: 0  # all of them, to play against later

env_settings:
  env_path: game:duel
  env_args: [agents=128]
